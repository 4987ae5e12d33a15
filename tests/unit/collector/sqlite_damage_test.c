/* The SQLite back end when its files are damaged: no answer is wrong without saying so. */
#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "collector/store/check.h"
#include "collector/store/damage.h"
#include "collector/store/sqlite/files.h"
#include "collector/store/sqlite/wal.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

/* No test here cuts the power. */
int fdatasync(int fildes)
{
	return 0;
}

static const char *const file_names[] = { "tally.db", "tally.db-wal" };

/* A store's files as a crash would leave them, and what it must answer. */
typedef struct {
	char *bytes[2];
	size_t sizes[2];
	char *answers;
} Snapshot;

static void snapshot_clear(Snapshot *snapshot)
{
	g_free(snapshot->bytes[0]);
	g_free(snapshot->bytes[1]);
	g_free(snapshot->answers);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Snapshot, snapshot_clear)

static char *path_of(const struct rig *rig, unsigned file)
{
	return g_build_filename(rig->options.data_dir, file_names[file], NULL);
}

static bool hash_batch(void *sum, const struct store_source *source, const TallyBatch *batch,
		       GError **error)
{
	*(uint64_t *)sum += g_bytes_hash(batch->packed) + source->id;
	return true;
}

/* Every tier and the raw batches, as text. Sets `flagged` if an answer would say data_damaged. */
static char *read_answers(struct rig *rig, bool *flagged)
{
	GString *out = g_string_new(NULL);
	struct store_query query;
	uint64_t batches = 0;

	*flagged = false;
	for (int64_t reach_ns = 2 * HOUR; reach_ns < 40 * DAY; reach_ns *= 4) {
		g_autofree char *stacks = NULL, *facts = NULL, *series_facts = NULL;

		query = (struct store_query){ rig->now_ns - reach_ns, rig->now_ns + 2 * DAY,
					      reach_ns < 20 * DAY, .event = "cpu-clock",
					      .damaged = flagged };
		assert_true(store_plan(rig->store, &query, NULL));
		stacks = rig_stacks(rig, &query, (const char *[]){ "host", "cpu", NULL }, true);
		facts = rig_facts(rig, &query);
		series_facts = rig_series_facts(rig, &query);
		assert_true(damage_find(rig->store, &query, false, flagged, NULL));
		g_string_append_printf(out, "%s%s%s", stacks, facts, series_facts);
	}
	query.from_ns = rig->now_ns / MINUTE * MINUTE - 20 * HOUR;
	assert_true(store_batches(rig->store, &query, hash_batch, &batches, NULL));
	g_string_append(out, tally_digits(batches).text);
	return g_string_free(out, false);
}

static void put(struct rig *rig, unsigned sequence, int64_t age_ns)
{
	struct recipe recipe = { sequence % 3,		sequence,	  rig->now_ns - age_ns, 40,
				 .stub = sequence == 7, .vocabulary = 200 };

	assert_int_equal(rig_put(rig, &recipe, NULL), TALLY_OUTCOME(STORED));
}

/* Data in every tier back to `reach_ns`. With `in_log`, the last batches are only in the log. */
static Snapshot fill(struct rig *rig, int64_t reach_ns, bool in_log)
{
	Snapshot snapshot = { 0 };
	unsigned sequence = 1;
	bool flagged;

	rig->now_ns = rig->now_ns / DAY * DAY - 12 * HOUR;
	for (int64_t age_ns = reach_ns; age_ns > MINUTE; age_ns /= 2)
		put(rig, sequence++, age_ns);
	rig->now_ns += MINUTE;
	rig_settle(rig);
	rig_reopen(rig);
	for (int i = 1; i <= 3; i++)
		put(rig, sequence++, i * NS_PER_S);
	if (!in_log)
		rig_reopen(rig);
	rig_check_all(rig);
	snapshot.answers = read_answers(rig, &flagged);
	assert_false(flagged);
	for (unsigned file = 0; file < 2; file++) {
		g_autofree char *path = path_of(rig, file);

		assert_true(g_file_get_contents(path, &snapshot.bytes[file], &snapshot.sizes[file],
						NULL));
	}
	return snapshot;
}

/* Closes the store, and puts the snapshot's files in its place. */
static void restore(struct rig *rig, const Snapshot *snapshot)
{
	g_autofree char *database = path_of(rig, 0);

	g_clear_pointer(&rig->store, store_close);
	files_remove(database);
	for (unsigned file = 0; file < 2; file++) {
		g_autofree char *path = path_of(rig, file);

		assert_true(g_file_set_contents_full(path, snapshot->bytes[file],
						     snapshot->sizes[file], 0, 0600, NULL));
	}
}

static void flip(const struct rig *rig, unsigned file, size_t offset, uint8_t bits)
{
	g_autofree char *path = path_of(rig, file);
	int fd = open(path, O_RDWR);
	uint8_t byte;

	assert_int_equal(pread(fd, &byte, 1, offset), 1);
	byte ^= bits;
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
}

/* The first integer that a statement gives, asked behind the store's back. */
static int64_t ask(const struct rig *rig, const char *sql)
{
	g_autofree char *path = path_of(rig, 0);
	sqlite3_stmt *statement;
	int64_t value;
	sqlite3 *db;

	assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
	value = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
	assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
	sqlite3_close(db);
	return value;
}

static void damage_page(const struct rig *rig, size_t number)
{
	flip(rig, 0, number * PAGE_BYTES - PAGE_TRAILER_BYTES - 3, 0xff);
}

/* Fails if an answer is wrong and does not say so. Returns whether all is whole and unflagged. */
static bool is_whole(struct rig *rig, const Snapshot *snapshot)
{
	bool flagged;
	g_autofree char *answers = read_answers(rig, &flagged);

	assert_true(flagged || g_str_equal(answers, snapshot->answers));
	return !flagged;
}

static void every_flipped_bit_is_corrected(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 20 * DAY, true);
	unsigned n_seeds = g_getenv("TALLY_TEST_LONG") ? 1000 : 25, n_noticed = 0;

	for (unsigned seed = 1; seed <= n_seeds; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		unsigned file = seed % 4 == 0;
		size_t offset = g_rand_int_range(random, 0, snapshot.sizes[file]);
		uint64_t before = store_repairs(rig->store).n_done;

		/* Headers are a small part of a file, and have the most ways to go wrong. */
		if (seed % 5 == 0)
			offset = file ? offset / WAL_FRAME_BYTES / 8 * WAL_FRAME_BYTES + offset % 56
				      : offset % 120;
		restore(rig, &snapshot);
		flip(rig, file, offset, 1 << g_rand_int_range(random, 0, 8));
		rig_reopen(rig);
		if (!is_whole(rig, &snapshot))
			fail_msg("seed %u, at byte %zu of %s", seed, offset, file_names[file]);
		n_noticed += store_repairs(rig->store).n_done > before;
	}
	assert_true(n_noticed > n_seeds / 5);
}

/* SQLite's sums are so weak that another bit may mend them too. Which one depends on the salt. */
static void every_bit_of_the_logs_header_is_corrected(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, HOUR, true);
	g_autofree char *log = path_of(rig, 1);

	restore(rig, &snapshot);
	for (unsigned bit = 0; bit < 8 * WAL_HEADER_BYTES; bit++) {
		g_autofree char *corrected = NULL;

		flip(rig, 1, bit / 8, 1 << bit % 8);
		assert_int_equal(wal_inspect(log, true).n_corrected, 1);
		assert_true(g_file_get_contents(log, &corrected, NULL, NULL));
		assert_memory_equal(corrected, snapshot.bytes[1], snapshot.sizes[1]);
	}
	rig_reopen(rig);
}

static void assert_consistent(struct rig *rig)
{
	assert_true(ask(rig, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
	assert_true(ask(rig, "SELECT (SELECT count(*) FROM cells) = (SELECT count(*) FROM blocks)"
			     " AND (SELECT value FROM totals WHERE name = 'backlog') = (SELECT"
			     " count(*) FROM blocks WHERE tier = 0 AND NOT compacted)"));
}

/* Returns whether nothing was lost. */
static bool goes_on(struct rig *rig, const Snapshot *snapshot)
{
	bool whole;

	/* A collector cannot start without its documents, and has them repaired first. */
	if (!store_plan(rig->store, &(struct store_query){ 0 }, NULL))
		assert_true(store_repair(rig->store, NULL));
	is_whole(rig, snapshot);
	/* The first step may meet the damage, and the second repairs it. */
	store_maintain(rig->store, rig->now_ns, &whole, NULL);
	rig_settle(rig);
	whole = is_whole(rig, snapshot);
	assert_int_equal(store_repairs(rig->store).n_pending, 0);
	return whole;
}

static bool is_page_of(const struct rig *rig, size_t page, const char *tables)
{
	g_autofree char *sql = g_strdup_printf(
		"SELECT name LIKE '%s' FROM dbstat WHERE pageno = %zu", tables, page);

	return ask(rig, sql);
}

static void the_store_goes_on_whichever_page_is_damaged(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 20 * DAY, false);
	size_t n_pages = snapshot.sizes[0] / PAGE_BYTES, n_whole = 0, n_tried = 0;
	uint64_t n_before = store_repairs(rig->store).n_done;
	size_t step = g_getenv("TALLY_TEST_LONG") ? 1 : 5;

	for (size_t number = 2; number <= n_pages; number += step, n_tried++) {
		g_autoptr(GError) error = NULL;
		bool is_used, is_of_schema;

		restore(rig, &snapshot);
		is_used = is_page_of(rig, number, "%");
		is_of_schema = is_page_of(rig, number, "sqlite_schema");
		damage_page(rig, number);
		assert_false(check_store(&rig->options, NULL) && is_used);
		rig->store = store_open(&rig->options, &error);
		if (!rig->store) {
			/* Nothing can be found without the list of tables. */
			assert_int_equal(error->code, TALLY_ERROR_DAMAGED);
			assert_true(is_of_schema);
			continue;
		}
		n_whole += goes_on(rig, &snapshot);
		/* Unless nothing has read the page. */
		if (store_repairs(rig->store).n_done > n_before)
			assert_consistent(rig);
	}
	assert_in_range(n_whole, n_tried / 2, n_tried - 1);
}

static void damage_table(struct rig *rig, const char *table)
{
	g_autoptr(GArray) pages = g_array_new(false, false, sizeof(int));

	for (int page = 0;; g_array_append_val(pages, page)) {
		g_autofree char *sql = g_strdup_printf(
			"SELECT min(pageno) FROM dbstat WHERE name = '%s' AND pageno > %d", table,
			page);

		if (!(page = ask(rig, sql)))
			break;
	}
	for (unsigned i = 0; i < pages->len; i++)
		damage_page(rig, g_array_index(pages, int, i));
}

static void recent_data_is_rebuilt_whole_from_raw_batches(void **state)
{
	static const char *const tables[] = { "cells",	"series_facts", "blocks",
					      "chunks", "sources",	"dictionaries" };
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 3 * HOUR, false);

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		restore(rig, &snapshot);
		damage_table(rig, tables[i]);
		rig_reopen(rig);
		if (!goes_on(rig, &snapshot))
			fail_msg("damage to %s has cost data", tables[i]);
		rig_check_all(rig);
		assert_consistent(rig);
		assert_true(check_store(&rig->options, NULL));
	}
}

/* As a copy has it that was made of a damaged store: its checksums are those of the damage. */
static void spoil(struct rig *rig, const char *sql)
{
	g_clear_pointer(&rig->store, store_close);
	ask(rig, sql);
	ask(rig, "VACUUM");
	rig_reopen(rig);
}

static bool is_flagged(struct rig *rig, const char *match, int64_t from_ns)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(match, NULL);
	struct store_query query = rig_query(rig, from_ns, rig->now_ns, 0);
	bool flagged = false;

	query.match = selector;
	query.damaged = &flagged;
	g_free(rig_stacks(rig, &query, (const char *[]){ NULL }, true));
	assert_true(damage_find(rig->store, &query, false, &flagged, NULL));
	return flagged;
}

static void a_lost_block_flags_only_its_own_host_and_time(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 20 * DAY, false);
	uint64_t n_holes;

	spoil(rig,
	      "UPDATE cells SET runs = x'ff' WHERE id IN (SELECT id FROM blocks WHERE tier >= 3"
	      " AND start < (SELECT min(start) + 2 * 86400e9 FROM blocks))");
	for (int round = 0; round < 2; round++) {
		assert_true(is_flagged(rig, "host=host-1", 0));
		assert_false(is_flagged(rig, "host=host-2", 0));
		assert_false(is_flagged(rig, "host=host-1", rig->now_ns - 15 * DAY));
		rig_settle(rig);
		rig_reopen(rig);
	}
	assert_true(damage_count(rig->store, &n_holes, NULL));
	assert_int_equal(n_holes, 1);
}

static void compaction_passes_a_damaged_block_and_rebuilds_it(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 20 * DAY, false);
	struct store_status status;

	spoil(rig, "UPDATE cells SET runs = x'ff' WHERE id = (SELECT max(id) FROM cells)");
	rig->now_ns += 3 * MINUTE;
	rig_settle(rig);
	rig->now_ns = tally_unix_ns() + 2 * MINUTE;
	rig_settle(rig);
	assert_true(store_status(rig->store, &status, NULL));
	assert_int_equal(status.backlog, 0);
	assert_false(is_flagged(rig, "capture=default", 0));
	rig_check_all(rig);
}

static void commits_that_the_log_has_lost_are_recorded(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, HOUR, true);

	restore(rig, &snapshot);
	flip(rig, 1, WAL_HEADER_BYTES + 1000, 0xff);
	assert_false(check_store(&rig->options, NULL));
	for (int start = 0; start < 2; start++) {
		rig_reopen(rig);
		assert_false(is_whole(rig, &snapshot));
	}
	/* A torn last commit was never acknowledged. */
	restore(rig, &snapshot);
	flip(rig, 1, snapshot.sizes[1] - 1000, 0xff);
	rig_reopen(rig);
	assert_false(is_flagged(rig, "capture=default", 0));
}

static void a_vacuum_under_a_running_collector_costs_nothing(void **state)
{
	struct rig *rig = *state;
	g_auto(Snapshot) snapshot = fill(rig, 20 * DAY, false);
	GError *error = NULL;
	bool more;

	ask(rig, "VACUUM");
	assert_false(store_maintain(rig->store, rig->now_ns, &more, NULL));
	assert_false(store_repair(rig->store, &error));
	assert_error(error, "restart the collector");
	rig_reopen(rig);
	assert_true(is_whole(rig, &snapshot));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(every_flipped_bit_is_corrected),
		rig_test(every_bit_of_the_logs_header_is_corrected),
		rig_test(the_store_goes_on_whichever_page_is_damaged),
		rig_test(recent_data_is_rebuilt_whole_from_raw_batches),
		rig_test(a_lost_block_flags_only_its_own_host_and_time),
		rig_test(compaction_passes_a_damaged_block_and_rebuilds_it),
		rig_test(commits_that_the_log_has_lost_are_recorded),
		rig_test(a_vacuum_under_a_running_collector_costs_nothing),
	};

	g_unsetenv("TALLY_TEST_CLICKHOUSE");
	g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_WARNING, ignore_log, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
