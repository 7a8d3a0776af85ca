-- A server's state in version 1, with a file and a batch that has not begun. Every release must open it.
PRAGMA application_id = 1869443956;
PRAGMA user_version = 1;
CREATE TABLE records (
  place INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, kind TEXT NOT NULL, purpose TEXT NOT NULL,
  bytes INTEGER NOT NULL, expires_at INTEGER, is_unfinished INTEGER NOT NULL, object TEXT NOT NULL);
CREATE INDEX by_owner ON records (owner, kind);
CREATE INDEX by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX unfinished ON records (place) WHERE is_unfinished;
INSERT INTO records VALUES (1, 'file-1', '', 'file', 'batch', 163, NULL, 0,
  '{"id": "file-1", "object": "file", "bytes": 163, "created_at": 1798000000, "expires_at": null,
    "filename": "requests.jsonl", "purpose": "batch", "status": "processed"}');
INSERT INTO records VALUES (2, 'batch_1', '', 'batch', '', 0, NULL, 1,
  '{"id": "batch_1", "object": "batch", "endpoint": "/v1/chat/completions", "model": "mock", "input_file_id": "file-1",
    "completion_window": "24h", "status": "validating", "created_at": 1798000000,
    "request_counts": {"total": 0, "completed": 0, "failed": 0}, "errors": null, "output_file_id": null,
    "error_file_id": null, "in_progress_at": null, "expires_at": null, "finalizing_at": null, "completed_at": null,
    "failed_at": null, "expired_at": null, "cancelling_at": null, "cancelled_at": null, "usage": null,
    "metadata": null, "output_expires_after": null}');
