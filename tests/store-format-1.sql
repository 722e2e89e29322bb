-- The store's first format, from which every later hcd must be able to upgrade.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA application_id = 0x68636473;
PRAGMA user_version = 1;
CREATE TABLE sequences (name TEXT PRIMARY KEY, next INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE blobs (id INTEGER PRIMARY KEY, size INTEGER NOT NULL, checksum INTEGER NOT NULL, data
    BLOB);
CREATE INDEX blobs_in_spool ON blobs (id, size, checksum) WHERE data IS NULL;
CREATE TABLE jobs (id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, key TEXT, digest BLOB, label
    TEXT, state INTEGER NOT NULL, submitted REAL NOT NULL, started REAL, finished REAL, error_code
    TEXT, error_message TEXT, document_version INTEGER NOT NULL, document_checksum INTEGER NOT NULL,
    result_checksum INTEGER, document BLOB, result BLOB);
CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_label ON jobs (label) WHERE label IS NOT NULL;
CREATE INDEX jobs_by_owner ON jobs (owner, state);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX jobs_by_finish ON jobs (finished) WHERE finished IS NOT NULL;
CREATE TABLE inputs (job INTEGER, operand INTEGER, blob INTEGER, size INTEGER, source_job INTEGER,
    source_operand INTEGER, PRIMARY KEY (job, operand)) WITHOUT ROWID;
CREATE INDEX inputs_by_blob ON inputs (blob);
CREATE INDEX inputs_by_source ON inputs (source_job) WHERE source_job IS NOT NULL;
CREATE TABLE outputs (job INTEGER, operand INTEGER, blob INTEGER NOT NULL, size INTEGER NOT NULL,
    array INTEGER, PRIMARY KEY (job, operand)) WITHOUT ROWID;
CREATE INDEX outputs_by_blob ON outputs (blob);
CREATE INDEX outputs_by_array ON outputs (array) WHERE array IS NOT NULL;
CREATE TABLE arrays (id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, name TEXT, dtype TEXT NOT NULL,
    shape BLOB NOT NULL, layout TEXT NOT NULL, blob INTEGER, size INTEGER NOT NULL);
CREATE UNIQUE INDEX arrays_by_name ON arrays (owner, name);
CREATE INDEX arrays_by_blob ON arrays (blob);
CREATE TABLE timings (device TEXT, key TEXT, checksum INTEGER NOT NULL, history BLOB, PRIMARY KEY
    (device, key)) WITHOUT ROWID;
CREATE TABLE drained (device TEXT PRIMARY KEY) WITHOUT ROWID;
