//! Imports that go through the gateway's own importer.
