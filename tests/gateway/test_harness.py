"""The harness itself. The other tests count replies, so a reply must name just its own message."""

from harness.releases import V8


def test_replies_name_the_message_that_they_answer(new_site):
    site = new_site(V8, telegram=True)
    site.start()
    assert site.chat(42, "hello #t-first").text == "mock reply 1 #t-first"
    assert site.chat(42, "again #t-second").text == "mock reply 2 #t-second"
    assert "hello #t-first" in site.model.asked("#t-second")[0].text
    assert list(site.home.entries()) == list(site.rpc.sessions())
