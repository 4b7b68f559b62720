-- An erasure that was interrupted before anything went.
INSERT INTO marks VALUES ('erasure:{"agent":"main","keys":["agent:main:telegram:direct:770011"],"session_ids":["s1"],"files":[],"peers":["770011"],"senders":[["telegram","770011"]],"is_by_rule":false,"reason":"the operator asked for it"}', 1781524800000);
