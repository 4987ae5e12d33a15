/* The SQLite side of --check. It reads one state of the store, so a collector may be running. */
#include <inttypes.h>

#include "collector/store/damage.h"
#include "collector/store/sqlite/checksum_vfs.h"
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/state.h"
#include "collector/store/sqlite/verify.h"
#include "collector/store/sqlite/wal.h"

#define LOG_LOOKS 3

static void report_source(void *check, uint64_t id)
{
	check_report(check, "the source %016" PRIx64, id);
}

static void report_dictionary(void *check, int64_t id)
{
	check_report(check, "the dictionary %" PRId64, id);
}

static void report_block(void *check, struct block_key key, int64_t id)
{
	check_report(check, "the %s block of the source %016" PRIx64 " at %s",
		     key.tier ? tally_duration_text(tiers[key.tier].width_ns).text : "window's",
		     key.source, tally_time_text(key.start_ns).text);
}

static void report_raw(void *check, uint64_t source, int64_t start_ns, int64_t id)
{
	check_report(check, "the raw batch of the source %016" PRIx64 " at %s", source,
		     tally_time_text(start_ns).text);
}

/* A frame that a running collector is writing looks damaged, but not for long. */
static void check_log(const char *path, Check *check)
{
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	struct wal_damage damage;

	for (int look = 0; look < LOG_LOOKS; look++) {
		damage = wal_inspect(log, false);
		if (!damage.n_corrected && !damage.cut_short)
			return;
	}
	check_report(check, "the write-ahead log %s: %s", log,
		     damage.cut_short ? "some of its commits are lost"
				      : "a flipped bit, which can be corrected");
}

/* Reports the pages that have failed since the last call. */
static bool report_pages(GHashTable *faults, GHashTable *reported, const char *part, Check *check)
{
	bool any = g_hash_table_size(faults);
	GHashTableIter at;
	void *number, *state;

	for (g_hash_table_iter_init(&at, faults); g_hash_table_iter_next(&at, &number, &state);)
		if (g_hash_table_add(reported, number))
			check_report(check, "page %u, of %s: %s", GPOINTER_TO_UINT(number), part,
				     GPOINTER_TO_UINT(state) == PAGE_CORRECTED
					     ? "a flipped bit, which can be corrected"
					     : "it fails its checksum");
	g_hash_table_remove_all(faults);
	return any;
}

/* Damage that no checksum has shown is reported in SQLite's words. */
static void report_failure(Connection *connection, bool explained, const char *part, Check *check)
{
	const GError *failure = connection->failure;

	if (failure && !explained && tally_error_cause(failure) == TALLY_ERROR_DAMAGED)
		check_report(check, "%s: %s", part, failure->message);
	connection_forget_damage(connection);
}

/* Has SQLite read a table, or the file if that is NULL, and compare indexes with their tables. */
static bool verify_pages(Connection *connection, const char *table)
{
	g_autoptr(GPtrArray) verdicts =
		table ? connection_texts(connection, "SELECT * FROM pragma_integrity_check(?)",
					 VALUES(TEXT(table)))
		      : connection_texts(connection, "PRAGMA integrity_check", NULL);

	return !connection->failure && (g_str_equal(verdicts->pdata[0], "ok") ||
					tally_fail(&connection->failure, TALLY_ERROR_DAMAGED,
						   "SQLite says: %s", (char *)verdicts->pdata[0]));
}

/* Table by table, and last the rest, so that each page is named after its table. */
static void check_pages(Connection *connection, GHashTable *faults, Check *check)
{
	g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) tables = connection_texts(
		connection, "SELECT name FROM sqlite_schema WHERE type = 'table'", NULL);
	bool explained = report_pages(faults, reported, "the list of tables", check);

	for (unsigned i = 0; i < tables->len; i++) {
		g_autofree char *part = g_strconcat("the table ", tables->pdata[i], NULL);
		bool intact = verify_pages(connection, tables->pdata[i]);
		bool has_faults = report_pages(faults, reported, part, check);

		report_failure(connection, has_faults, part, check);
		explained |= has_faults || !intact;
	}
	verify_pages(connection, NULL);
	explained |= report_pages(faults, reported, "the file's own records", check);
	report_failure(connection, explained, "the file", check);
}

static void check_rows(Connection *connection, Check *check)
{
	const struct verifier verifier = { check, report_source, report_dictionary, report_block,
					   report_raw };
	GError *failure = NULL;

	verify_rows(connection, &verifier);
	/* A page that has stopped it has been reported. */
	connection_forget_damage(connection);
	if (!documents_read(connection, DAMAGE_KIND, "", check_report_hole, check, &failure))
		connection->failure = failure;
	connection_forget_damage(connection);
}

/* False if it is not a store that this collector can read. */
static bool check_format(Connection *connection, const char *path, bool *is_older, GError **error)
{
	GError *failure = NULL;

	if (schema_check(connection, path, &failure))
		return true;
	*is_older = tally_error_cause(failure) == TALLY_ERROR_UNSUPPORTED;
	if (!*is_older && tally_error_cause(failure) != TALLY_ERROR_DAMAGED) {
		g_propagate_error(error, failure);
		return false;
	}
	g_error_free(failure);
	return true;
}

static bool check_database(const char *path, GHashTable *faults, Check *check, GError **error)
{
	g_autoptr(Connection) connection = connection_open_read_only(path, error);
	bool has_checksums = connection && checksum_vfs_file(connection->db), is_older = false;

	if (!connection)
		return false;
	if (has_checksums)
		check_log(sqlite3_db_filename(connection->db, "main"), check);
	connection_script(connection, "BEGIN");
	if (!check_format(connection, path, &is_older, error))
		return false;
	if (!has_checksums)
		g_message("%s has no checksums until a collector has started on it, so only its "
			  "structure is checked",
			  path);
	check_pages(connection, faults, check);
	if (!is_older)
		check_rows(connection, check);
	return connection_check(connection, error);
}

bool check_file(const struct store_options *options, Check *check, GError **error)
{
	g_autofree char *path = g_build_filename(options->data_dir, DATABASE_FILE, NULL);
	g_autoptr(GHashTable) faults = g_hash_table_new(NULL, NULL);
	bool done;

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "there is no store at %s, or this user may not see it\n"
				  "  name its folder with --data, and run as the collector's user",
				  path);
	checksum_vfs_observe(faults);
	done = check_database(path, faults, check, error);
	checksum_vfs_observe(NULL);
	return done;
}
