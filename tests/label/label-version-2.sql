-- A journal of version 2, as a reviewed job over a table leaves it with one item to go. Every later ommat must carry it
-- on, so this file never changes.
PRAGMA application_id = 1869441644;
PRAGMA user_version = 2;

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE items (
  position INTEGER PRIMARY KEY, state INTEGER NOT NULL, unit INTEGER NOT NULL, copies INTEGER NOT NULL DEFAULT 1,
  id TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, location TEXT NOT NULL, fields TEXT NOT NULL,
  source_index INTEGER, episode_index INTEGER, frame_index INTEGER, timestamp REAL, camera TEXT);
CREATE TABLE results (item TEXT PRIMARY KEY, item_stamp TEXT NOT NULL, error TEXT, result TEXT NOT NULL, notices TEXT);
CREATE TABLE checks (
  action INTEGER NOT NULL, item TEXT NOT NULL, prompt INTEGER NOT NULL, item_stamp TEXT NOT NULL,
  digest TEXT NOT NULL, kind TEXT NOT NULL, answer TEXT, PRIMARY KEY (item, prompt, action)) WITHOUT ROWID;
CREATE INDEX checks_by_action ON checks (action);
CREATE TABLE revisions (
  item TEXT NOT NULL, prompt INTEGER NOT NULL, item_stamp TEXT NOT NULL, probabilities BLOB NOT NULL,
  PRIMARY KEY (item, prompt)) WITHOUT ROWID;

INSERT INTO settings VALUES
  ('SOURCE', '/data/pets.csv'), ('--model', 'mock'), ('--prompt', 'What is {name}?'), ('the number of prompts', '1'),
  ('--choices', 'cat,dog'), ('--schema', ''), ('--system', ''), ('--max-tokens', '512'), ('--temperature', '0'),
  ('--top-k', '0'), ('--top-p', '1'), ('--detail', 'auto'), ('--column', ''), ('--every', '1'), ('--camera', ''),
  ('--episodes', ''), ('--unit', ''), ('--fps', ''), ('--max-frames', ''), ('--start', ''), ('--end', ''),
  ('stop', '');

INSERT INTO notes VALUES ('journal.kind', 'label');

INSERT INTO items VALUES
  (0, 1, 0, 1, '0.bmp', '18486 18486-1700000000.000000000 3013b9d6d4eb2b26750f7d07', '0.bmp', '4:name3:Tom', 0, NULL, NULL, NULL, NULL),
  (1, 2, 1, 1, '1.bmp', '18486 18486-1700000000.000000000 8affe4b6de507978ec1c5c50', '1.bmp', '4:name3:Rex', 1, NULL, NULL, NULL, NULL),
  (2, 1, 2, 1, '2.bmp', '18486 18486-1700000000.000000000 00574713118b74480e2619a6', '2.bmp', '4:name4:Zoë', 2, NULL, NULL, NULL, NULL),
  (3, 0, 3, 1, '3.bmp', '18486 18486-1700000000.000000000 1d6c41df1bb94ed1acfcb261', '3.bmp', '4:name2:Bo', 3, NULL, NULL, NULL, NULL);

INSERT INTO results VALUES
  ('0.bmp', '18486 18486-1700000000.000000000 3013b9d6d4eb2b26750f7d07', NULL,
   '[{"answer":"cat","finish":"stop","probabilities":[0.75,0.25],"mass":0.5}]', 'pictures were converted' || char(10) || 'pictures were scaled'),
  ('1.bmp', '18486 18486-1700000000.000000000 8affe4b6de507978ec1c5c50', 'too dark', '', NULL),
  ('2.bmp', '18486 18486-1700000000.000000000 00574713118b74480e2619a6', NULL,
   '[{"answer":"dog","finish":"stop","probabilities":[0.125,0.875],"mass":0.5}]', 'pictures were scaled');

INSERT INTO checks VALUES (1, '2.bmp', 0, '18486 18486-1700000000.000000000 00574713118b74480e2619a6', '', 'look', 'cat');

INSERT INTO revisions VALUES ('0.bmp', 0, '18486 18486-1700000000.000000000 3013b9d6d4eb2b26750f7d07', x'0000c03e0000203f');
