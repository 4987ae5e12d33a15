#include "collector/store/sqlite/schema.h"

#include "collector/store/sqlite/page_checksum.h"

/* Times are Unix nanoseconds. `start` is that of a window or of a bucket. */
static const char tables[] =
	"CREATE TABLE horizons (position INTEGER PRIMARY KEY, start INTEGER NOT NULL);"

	"CREATE TABLE sources (id INTEGER PRIMARY KEY, agent TEXT, capture TEXT,"
	"  first_start INTEGER, last_start INTEGER, identity BLOB, span BLOB);"
	"CREATE INDEX sources_by_agent ON sources (agent);"
	"CREATE INDEX sources_by_capture ON sources (capture);"

	/* Runs of sequence numbers that have been stored, and those of them that are stubs. */
	"CREATE TABLE receipts (run BLOB, first INTEGER, last INTEGER, last_start INTEGER,"
	"  PRIMARY KEY (run, first)) WITHOUT ROWID;"
	"CREATE TABLE stubs (run BLOB, sequence INTEGER, source INTEGER, start INTEGER, facts BLOB,"
	"  series_facts BLOB, PRIMARY KEY (run, sequence)) WITHOUT ROWID;"

	"CREATE TABLE raw (id INTEGER PRIMARY KEY, source INTEGER, start INTEGER, sequence INTEGER,"
	"  body BLOB);"
	"CREATE INDEX raw_by_source ON raw (source, start, sequence);"
	"CREATE INDEX raw_by_age ON raw (start);"

	"CREATE TABLE dictionaries (id INTEGER PRIMARY KEY, created INTEGER,"
	"  first_start INTEGER, last_start INTEGER,"
	"  functions INTEGER, series INTEGER, nodes INTEGER,"
	"  sealed_functions INTEGER, sealed_series INTEGER, sealed_nodes INTEGER);"
	"CREATE TABLE chunks (id INTEGER PRIMARY KEY, dictionary INTEGER, sealed INTEGER, body "
	"BLOB);"
	"CREATE INDEX chunks_by_dictionary ON chunks (dictionary, sealed);"

	/* A block's facts lie with its key, and its much larger parts apart, under its id. */
	"CREATE TABLE blocks (source INTEGER, compacted INTEGER, tier INTEGER, start INTEGER,"
	"  id INTEGER, dictionary INTEGER, facts BLOB,"
	"  PRIMARY KEY (source, compacted, tier, start, id)) WITHOUT ROWID;"
	"CREATE INDEX blocks_by_age ON blocks (compacted, tier, start);"
	"CREATE TABLE cells (id INTEGER PRIMARY KEY, runs BLOB, rows BLOB, cpus BLOB);"
	"CREATE TABLE series_facts (id INTEGER PRIMARY KEY, body BLOB);"

	/* Buckets that have something to compact in, and when to do it. */
	"CREATE TABLE compactions (tier INTEGER, start INTEGER, source INTEGER, due INTEGER,"
	"  PRIMARY KEY (tier, start, source)) WITHOUT ROWID;"
	"CREATE INDEX compactions_by_due ON compactions (tier, due);"

	/* A cache of sums across hosts, which is rebuilt if it is deleted. */
	"CREATE TABLE rollups (tier INTEGER, start INTEGER, slot INTEGER, body BLOB,"
	"  PRIMARY KEY (tier, start, slot));"

	"CREATE TABLE documents (kind TEXT, key TEXT, expires INTEGER, body BLOB,"
	"  PRIMARY KEY (kind, key));"
	"CREATE INDEX documents_by_expiry ON documents (expires) WHERE expires > 0;"

	"CREATE TABLE totals (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;"
	"INSERT INTO totals VALUES"
	"  ('sources', 0), ('backlog', 0), ('raw_bytes', 0), ('document_bytes', 0);"

	"CREATE TRIGGER source_added AFTER INSERT ON sources BEGIN"
	"  UPDATE totals SET value = value + 1 WHERE name = 'sources'; END;"
	"CREATE TRIGGER source_removed AFTER DELETE ON sources BEGIN"
	"  UPDATE totals SET value = value - 1 WHERE name = 'sources'; END;"
	"CREATE TRIGGER raw_added AFTER INSERT ON raw BEGIN"
	"  UPDATE totals SET value = value + length(new.body) WHERE name = 'raw_bytes'; END;"
	"CREATE TRIGGER raw_removed AFTER DELETE ON raw BEGIN"
	"  UPDATE totals SET value = value - length(old.body) WHERE name = 'raw_bytes'; END;"
	"CREATE TRIGGER document_added AFTER INSERT ON documents BEGIN"
	"  UPDATE totals SET value = value + length(new.body) WHERE name = 'document_bytes'; END;"
	"CREATE TRIGGER document_removed AFTER DELETE ON documents BEGIN"
	"  UPDATE totals SET value = value - length(old.body) WHERE name = 'document_bytes'; END;"
	"CREATE TRIGGER window_added AFTER INSERT ON blocks WHEN new.tier = 0 BEGIN"
	"  UPDATE totals SET value = value + 1 - new.compacted WHERE name = 'backlog'; END;"
	"CREATE TRIGGER window_compacted AFTER UPDATE ON blocks WHEN new.tier = 0 BEGIN"
	"  UPDATE totals SET value = value + old.compacted - new.compacted"
	"    WHERE name = 'backlog'; END;"
	"CREATE TRIGGER block_removed AFTER DELETE ON blocks BEGIN"
	"  DELETE FROM cells WHERE id = old.id;"
	"  DELETE FROM series_facts WHERE id = old.id;"
	"  UPDATE totals SET value = value - 1"
	"    WHERE name = 'backlog' AND old.tier = 0 AND NOT old.compacted; END;";

static void create(Connection *connection)
{
	g_autofree char *script =
		g_strdup_printf("PRAGMA auto_vacuum = INCREMENTAL; BEGIN; %s"
				"PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
				tables, SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
	int reserved_bytes = PAGE_TRAILER_BYTES;

	connection_script(connection, "PRAGMA page_size = " G_STRINGIFY(PAGE_BYTES));
	sqlite3_file_control(connection->db, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved_bytes);
	connection_script(connection, script);
}

bool schema_ensure(Connection *connection, const char *path, GError **error)
{
	if (connection_integer(connection, "SELECT count(*) FROM sqlite_schema", NULL, -1) == 0)
		create(connection);
	return schema_check(connection, path, error);
}

bool schema_check(Connection *connection, const char *path, GError **error)
{
	int64_t application = connection_integer(connection, "PRAGMA application_id", NULL, 0);
	int64_t version = connection_integer(connection, "PRAGMA user_version", NULL, 0);

	if (!connection_check(connection, error))
		return false;
	if (application != SCHEMA_APPLICATION_ID)
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "%s is another program's database\n  choose another --data",
				  path);
	if (version < SCHEMA_VERSION)
		return tally_fail(
			error, TALLY_ERROR_UNSUPPORTED,
			"%s has the older format %d\n  start a collector on it, which upgrades it",
			path, (int)version);
	if (version > SCHEMA_VERSION)
		return tally_fail(error, TALLY_ERROR_NEWER_FORMAT,
				  "%s has format %d, and this collector reads format %d\n"
				  "  run the newer collector that wrote it",
				  path, (int)version, SCHEMA_VERSION);
	return true;
}

int64_t schema_total(Connection *connection, const char *name)
{
	return connection_integer(connection, "SELECT value FROM totals WHERE name = ?",
				  VALUES(TEXT(name)), 0);
}
