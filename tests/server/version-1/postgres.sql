CREATE TABLE recblend_changes (
    kind text NOT NULL,
    "position" bigint NOT NULL,
    user_id text,
    item_id text,
    rating double precision,
    weight double precision,
    "time" double precision,
    event_id text,
    facts json
);
CREATE TABLE recblend_store (
    version integer NOT NULL,
    identity text NOT NULL
);
INSERT INTO recblend_changes VALUES ('event', 1799181777318680, 'ann', '4', 5, 1, 1700000000, 'e1', NULL);
INSERT INTO recblend_changes VALUES ('event', 1799181777334114, 'zoë', '1', NULL, 1, 1799181777.3284643, NULL, NULL);
INSERT INTO recblend_changes VALUES ('event', 1799181777334115, 'zoë', '2', NULL, -1, 1799181777.328469, NULL, NULL);
INSERT INTO recblend_changes VALUES ('put item', 1799181777372075, NULL, '1', NULL, NULL, NULL, NULL, '{"price": 1.5}');
INSERT INTO recblend_changes VALUES ('put item', 1799181777399947, NULL, '1', NULL, NULL, NULL, NULL, '{"title": "Tea pot"}');
INSERT INTO recblend_changes VALUES ('put item', 1799181777436006, NULL, '9', NULL, NULL, NULL, NULL, '{"title": "Cr\u00e8me jug", "price": 9, "colours": ["red", "blue"]}');
INSERT INTO recblend_changes VALUES ('put item', 1799181777465453, NULL, '2', NULL, NULL, NULL, NULL, '{"price": 2.5}');
INSERT INTO recblend_changes VALUES ('delete item', 1799181777482420, NULL, '2', NULL, NULL, NULL, NULL, NULL);
INSERT INTO recblend_changes VALUES ('delete item', 1799181777491658, NULL, '3', NULL, NULL, NULL, NULL, NULL);
INSERT INTO recblend_changes VALUES ('put item', 1799181777503142, NULL, '3', NULL, NULL, NULL, NULL, '{}');
INSERT INTO recblend_changes VALUES ('delete user', 1799181777520782, 'bob', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO recblend_changes VALUES ('event', 1799181777532280, 'bob', '9', 4, 1, 1799181777.5310798, NULL, NULL);
INSERT INTO recblend_store VALUES (1, '4f995051bf6a48238fbaafda3ed282f0');
ALTER TABLE ONLY recblend_changes
    ADD CONSTRAINT recblend_changes_event_id_key UNIQUE (event_id);
ALTER TABLE ONLY recblend_changes
    ADD CONSTRAINT recblend_changes_pkey PRIMARY KEY ("position");
CREATE INDEX ix_recblend_changes_user_id ON recblend_changes USING btree (user_id);
