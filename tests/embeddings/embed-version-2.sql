-- The journal of a finished embedding job, in version 2, which is the first to hold one. Every later ommat must read it,
-- so this file never changes.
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
  ('SOURCE', '/data/photos'), ('--embedder', 'google/siglip2-base-patch16-224'), ('--precision', 'fast'),
  ('--embedder commit', '75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2'),
  ('--embedder files', '10c46d65852584b67b3e9f02786c9e5a454999a42c874c1394eba503249ef844'),
  ('--embedder fingerprint', '582c793fed02e19b4e8600ba64ffd93f1402939a4cad49bb8a3fe7602418514d'),
  ('--column', ''), ('--every', '1'), ('--camera', ''), ('--episodes', ''), ('--unit', ''), ('--fps', ''),
  ('--max-frames', ''), ('--start', ''), ('--end', '');

INSERT INTO notes VALUES ('journal.kind', 'embed');

INSERT INTO items VALUES
  (0, 1, 0, 1, '0.bmp', '18486 18486-1700000000.000000000', '0.bmp', '', NULL, NULL, NULL, NULL, NULL);

-- A shortened vector: 0.5, -0.5, 0.5, 0.5.
INSERT INTO results VALUES
  ('0.bmp', '18486 18486-1700000000.000000000', NULL, CAST(x'0000003f000000bf0000003f0000003f' AS TEXT), NULL);
