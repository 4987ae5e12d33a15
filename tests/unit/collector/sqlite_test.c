/* The SQLite back end when writes fail, the process dies, space runs out and queries drag on. */
#include <errno.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/store/migrate/migrate.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define STORED TALLY_OUTCOME(STORED)

/*
 * SQLite is a shared library, out of the reach of --wrap, so its writes and syncs are taken over
 * by defining them here. A sync only counts: no test here cuts the power.
 */
static struct {
	unsigned calls, syncs, at;
	enum { FAIL_ONCE, FAIL_FROM_THEN_ON, DIE } how;
} fault;

static bool strikes(void)
{
	unsigned call = g_atomic_int_add(&fault.calls, 1) + 1;

	if (!fault.at || call < fault.at || (call > fault.at && fault.how == FAIL_ONCE))
		return false;
	if (fault.how == DIE)
		raise(SIGKILL);
	errno = fault.how == FAIL_ONCE ? EIO : ENOSPC;
	return true;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	return strikes() ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fdatasync(int fildes)
{
	g_atomic_int_inc(&fault.syncs);
	return strikes() ? -1 : 0;
}

int fsync(int fd)
{
	return fdatasync(fd);
}

static void ignore_log(const char *domain, GLogLevelFlags level, const char *text, void *context)
{
}

static char *path_of(const struct rig *rig, const char *name)
{
	return g_build_filename(rig->options.data_dir, name, NULL);
}

static uint64_t size_of(const struct rig *rig, const char *name)
{
	g_autofree char *path = path_of(rig, name);
	struct stat file;

	return stat(path, &file) == 0 ? file.st_size : 0;
}

static uint64_t size_on_disk(const struct rig *rig)
{
	return size_of(rig, "tally.db") + size_of(rig, "tally.db-wal");
}

/* The first value that a statement gives, asked behind the store's back. */
static char *ask(const struct rig *rig, const char *sql)
{
	g_autofree char *path = path_of(rig, "tally.db");
	sqlite3_stmt *statement;
	char *value = NULL;
	sqlite3 *db;

	assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
	if (sqlite3_step(statement) == SQLITE_ROW)
		value = g_strdup((const char *)sqlite3_column_text(statement, 0));
	sqlite3_finalize(statement);
	sqlite3_close(db);
	return value;
}

static void assert_answer(const struct rig *rig, const char *sql, const char *expected)
{
	g_autofree char *value = ask(rig, sql);

	assert_string_equal(value, expected);
}

static void assert_sound(struct rig *rig)
{
	rig_check_all(rig);
	assert_answer(rig, "PRAGMA integrity_check", "ok");
	assert_answer(rig,
		      "SELECT (SELECT count(*) FROM cells) = (SELECT count(*) FROM blocks) AND"
		      " (SELECT value FROM totals WHERE name = 'backlog') ="
		      " (SELECT count(*) FROM blocks WHERE tier = 0 AND NOT compacted)",
		      "1");
}

/* A new source, a stub, its whole, and a batch that is late for every tier. */
#define STORY_BATCHES 3

static struct recipe story_batch(const struct rig *rig, unsigned i)
{
	return (struct recipe){ 1, i < 2 ? 2 : 1, rig->now_ns - 2 * DAY - (i < 2 ? 0 : NS_PER_S), 6,
				.stub = i == 0 };
}

static void maintain_regardless(struct rig *rig, int64_t now_ns)
{
	for (bool more = true; more && store_maintain(rig->store, now_ns, &more, NULL);)
		continue;
}

static void restart_rig(void **state, int64_t now_ns)
{
	rig_teardown(state);
	rig_setup(state);
	((struct rig *)*state)->now_ns = now_ns;
}

/* Returns whether the fault struck. */
static bool tell_story_with_fault(struct rig *rig, unsigned at, int how)
{
	bool struck;

	fault = (typeof(fault)){ .at = at, .how = how };
	for (unsigned i = 0; i < STORY_BATCHES; i++) {
		struct recipe recipe = story_batch(rig, i);
		g_autoptr(GError) error = NULL;

		if (rig_put(rig, &recipe, &error) != STORED)
			assert_true(tally_error_is_transient(error));
		if (i != 1)
			maintain_regardless(rig, rig->now_ns + MINUTE);
	}
	struck = fault.calls >= at;
	rig_check_all(rig);
	fault.at = 0;
	return struck;
}

static void failing_the_nth_write_loses_and_doubles_nothing(void **state)
{
	int64_t now_ns = tally_unix_ns();
	unsigned at = 0;

	for (bool struck = true; struck;) {
		struct rig *rig;

		at++;
		restart_rig(state, now_ns);
		rig = *state;
		struck = tell_story_with_fault(rig, (at + 1) / 2,
					       at % 2 ? FAIL_ONCE : FAIL_FROM_THEN_ON);
		for (unsigned i = 0; i < STORY_BATCHES; i++) {
			struct recipe recipe = story_batch(rig, i);
			Tally__Outcome outcome = rig_put(rig, &recipe, NULL);

			assert_true(outcome == STORED || outcome == TALLY_OUTCOME(DUPLICATE));
		}
		assert_int_equal(g_hash_table_size(rig->model), 2);
		rig_reopen(rig);
		rig->now_ns += MINUTE;
		rig_settle(rig);
		assert_sound(rig);
	}
	assert_true(at > 20);
}

static void an_acknowledgement_follows_a_sync(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 1; i <= 3; i++) {
		fault.syncs = 0;
		assert_int_equal(rig_put(rig, &(struct recipe){ 1, i, rig->now_ns, 5 }, NULL),
				 STORED);
		assert_true(fault.syncs > 0);
	}
}

/* Returns whether the child was killed before it had finished. */
static bool compact_until_killed(struct rig *rig, unsigned at)
{
	int status;
	pid_t child;

	g_clear_pointer(&rig->store, store_close);
	child = fork();
	if (child == 0) {
		rig_reopen(rig);
		fault = (typeof(fault)){ .at = at, .how = DIE };
		maintain_regardless(rig, rig->now_ns);
		store_close(rig->store);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 0);
	rig_reopen(rig);
	return WIFSIGNALED(status);
}

static void compaction_survives_being_killed_at_any_write(void **state)
{
	int64_t now_ns = tally_unix_ns();
	unsigned at = 1;

	for (bool killed = true; killed; at++) {
		struct store_status status;
		struct rig *rig;

		restart_rig(state, now_ns);
		rig = *state;
		for (unsigned i = 1; i <= 8; i++)
			rig_put(rig, &(struct recipe){ i % 2, i, now_ns - i * i * MINUTE, 6 },
				NULL);
		rig->now_ns += 5 * DAY;
		killed = compact_until_killed(rig, at);
		assert_sound(rig);
		rig_settle(rig);
		assert_sound(rig);
		assert_true(store_status(rig->store, &status, NULL));
		assert_int_equal(status.backlog, 0);
		assert_answer(rig, "SELECT min(tier) FROM blocks", "3");
	}
	assert_true(at > 20);
}

/* Returns whether the fault struck. */
static bool repair_with_fault(struct rig *rig, unsigned at, int how)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		fault = (typeof(fault)){ .at = at, .how = how };
		store_close(store_open(&rig->options, NULL));
		_exit(fault.calls >= at);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(!WIFSIGNALED(status) || WTERMSIG(status) == SIGKILL);
	return status != 0;
}

static void a_repair_survives_a_fault_at_any_write(void **state)
{
	unsigned handler = g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_WARNING,
					     ignore_log, NULL);
	unsigned at = 0, step = g_getenv("TALLY_TEST_LONG") ? 1 : 7;
	struct rig *rig = *state;

	for (unsigned i = 1; i <= 3; i++)
		rig_put(rig, &(struct recipe){ 1, i, rig->now_ns - i * MINUTE, 6 }, NULL);
	for (bool struck = true; struck;) {
		at += step;
		g_clear_pointer(&rig->store, store_close);
		/* A page that another program has written fails its checksum. */
		g_free(ask(rig, "UPDATE dictionaries SET first_start = first_start - 0xffffff"));
		struck = repair_with_fault(rig, at, at % 3);
		rig_reopen(rig);
		assert_sound(rig);
		assert_int_equal(size_of(rig, "repair.db"), 0);
	}
	assert_true(at > 100);
	g_log_remove_handler(NULL, handler);
}

static struct recipe bulky(unsigned i, int64_t start_ns)
{
	return (struct recipe){ i % 4, i, start_ns, 1500, .vocabulary = 3000 };
}

static void expiry_gives_the_space_back(void **state)
{
	struct rig *rig = *state;
	struct store_status status;

	for (unsigned i = 1; i <= 40; i++) {
		struct recipe recipe = bulky(i, rig->now_ns - i * MINUTE);

		rig_put(rig, &recipe, NULL);
	}
	assert_true(size_on_disk(rig) > 2 * MIB);
	rig->now_ns += 31 * DAY;
	rig_settle(rig);
	assert_true(size_on_disk(rig) < 150 * KIB);
	assert_true(store_status(rig->store, &status, NULL));
	assert_int_equal(status.bytes, size_on_disk(rig));
	assert_int_equal(status.raw_bytes + status.oldest_ns + status.backlog, 0);
	assert_answer(rig,
		      "SELECT count(*) FROM (SELECT 1 FROM chunks UNION ALL SELECT 1 FROM receipts"
		      " UNION ALL SELECT 1 FROM sources UNION ALL SELECT 1 FROM compactions)",
		      "0");
	rig_put(rig, &(struct recipe){ 1, 99, rig->now_ns, 5 }, NULL);
	rig_reopen(rig);
	assert_sound(rig);
}

static void the_size_limit_takes_raw_batches_first_and_then_history(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;
	struct store_status status = { 0 };
	bool raw_went_alone = false;

	rig->options.max_bytes = MIB;
	rig->options.raw_retention_ns = 30 * DAY;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 60; i++) {
		struct recipe recipe = bulky(i, rig->now_ns);

		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		rig->now_ns += 2 * HOUR;
		rig_settle(rig);
		assert_true(size_on_disk(rig) <= MIB + MIB / 8);
		assert_true(store_status(rig->store, &status, NULL));
		raw_went_alone |= status.oldest_ns == began_ns && status.oldest_raw_ns != began_ns;
	}
	assert_true(raw_went_alone);
	assert_in_range(status.oldest_ns, began_ns + DAY, rig->now_ns - 6 * HOUR);
	assert_sound(rig);
}

static void a_store_at_its_limit_pushes_back_and_recovers(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe;
	GError *error = NULL;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 1; !error; i++) {
		assert_true(i < 100);
		recipe = bulky(i, rig->now_ns - HOUR + i * NS_PER_S);
		rig_put(rig, &recipe, &error);
	}
	assert_int_equal(error->code, TALLY_ERROR_NO_SPACE);
	assert_error(error, "--max-size");
	rig_check_all(rig);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	assert_sound(rig);
}

static void a_backup_pushes_ingest_back_before_the_log_passes_the_limit(void **state)
{
	struct rig *rig = *state;
	g_autofree char *path = path_of(rig, "tally.db");
	struct store_status status;
	struct recipe recipe;
	GError *error = NULL;
	sqlite3 *backup;

	rig->options.max_bytes = 4 * MIB;
	rig_reopen(rig);
	assert_int_equal(sqlite3_open(path, &backup), SQLITE_OK);
	assert_int_equal(sqlite3_exec(backup, "BEGIN; SELECT * FROM totals", NULL, NULL, NULL), 0);
	for (unsigned i = 1; !error; i++) {
		recipe = (struct recipe){ 1, i, rig->now_ns - HOUR + i * NS_PER_S, 20 };
		rig_put(rig, &recipe, &error);
		rig_settle(rig);
		assert_true(size_on_disk(rig) <= 4 * MIB);
	}
	assert_int_equal(error->code, TALLY_ERROR_NO_SPACE);
	assert_error(error, "such as a backup");
	assert_true(size_on_disk(rig) > 3 * MIB);
	rig->now_ns += HOUR;
	rig_settle(rig);
	assert_true(size_on_disk(rig) <= 4 * MIB);
	sqlite3_close(backup);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	assert_true(store_status(rig->store, &status, NULL));
	assert_true(status.bytes < MIB);
	assert_int_equal(status.oldest_raw_ns, status.oldest_ns);
	assert_sound(rig);
}

static void batches_that_are_not_stored_leave_the_dictionary_alone(void **state)
{
	static const char size[] = "SELECT functions + series + nodes FROM dictionaries";
	struct rig *rig = *state;
	struct recipe known = { 1, 1, rig->now_ns, 5 }, other = bulky(1, rig->now_ns);
	g_autofree char *before = NULL, *after = NULL;

	rig->options.max_sources = 1;
	rig_reopen(rig);
	assert_int_equal(rig_put(rig, &known, NULL), STORED);
	before = ask(rig, size);
	assert_int_equal(rig_put(rig, &other, NULL), TALLY_OUTCOME(DUPLICATE));
	other.sequence = 2;
	other.unit = "bytes";
	assert_int_equal(rig_put(rig, &other, NULL), TALLY_OUTCOME(REJECTED));
	other.host = 2;
	assert_int_not_equal(rig_put(rig, &other, NULL), STORED);
	/* This saves whatever the dictionary has gained, and has four stacks of its own. */
	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 3, rig->now_ns, 0 }, NULL), STORED);
	after = ask(rig, size);
	assert_in_range(g_ascii_strtoll(after, NULL, 10) - g_ascii_strtoll(before, NULL, 10), 0,
			50);
}

static struct recipe crowding(const struct rig *rig, unsigned i)
{
	return (struct recipe){ i % 4, i + 1, rig->now_ns - HOUR + i * NS_PER_S, 1000 };
}

static void batches_that_come_together_do_not_carry_it_past_its_limit(void **state)
{
	struct rig *rig = *state;
	struct store_item items[100];
	GError *error = NULL;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 0; i < G_N_ELEMENTS(items); i++) {
		struct recipe recipe = crowding(rig, i);

		items[i] = (struct store_item){ recipe_bake(&recipe), rig->now_ns };
	}
	assert_false(store_put(rig->store, items, G_N_ELEMENTS(items), &error));
	assert_error(error, "--max-size");
	assert_in_range(size_on_disk(rig), MIB / 2, MIB);
	for (unsigned i = 0; i < G_N_ELEMENTS(items); i++) {
		struct recipe recipe = crowding(rig, i);

		if (items[i].outcome == STORED)
			rig_expect(rig, &recipe);
		tally_batch_free((TallyBatch *)items[i].batch);
	}
	assert_sound(rig);
}

static void a_query_sums_across_dictionaries(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;

	/* Each is retired by age, and then gets a late batch into a bucket that they all share. */
	for (unsigned i = 1; i <= 3; i++) {
		rig_put(rig, &(struct recipe){ 1, i, began_ns + i, 50 }, NULL);
		rig->now_ns += 11 * DAY;
	}
	rig->now_ns = began_ns + 25 * DAY;
	rig_settle(rig);
	assert_answer(rig, "SELECT count(DISTINCT dictionary) FROM blocks WHERE tier = 4", "3");
	rig_reopen(rig);
	assert_sound(rig);
}

static void each_dictionary_is_looked_for_only_in_its_own_time(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int64_t began_ns = rig->now_ns;

	/* Each dictionary lasts for an hour, and its batches come a little out of order. */
	rig->options.retention_ns = 3 * HOUR;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 24; i++) {
		int64_t late_ns = g_rand_int_range(random, 0, 900) * NS_PER_S;

		rig->now_ns += 7 * MINUTE;
		rig_put(rig, &(struct recipe){ i % 2, i, rig->now_ns - late_ns, 5 }, NULL);
		if (i % 5 == 0)
			rig_settle(rig);
	}
	assert_answer(rig, "SELECT count(*) FROM dictionaries", "3");
	for (unsigned i = 0; i < 40; i++) {
		int64_t from_ns = began_ns + g_rand_int_range(random, -600, 10000) * NS_PER_S;
		struct store_query query = rig_query(
			rig, from_ns, from_ns + g_rand_int_range(random, 1, 10000) * NS_PER_S, 0);

		if (i % 10 == 0)
			rig_reopen(rig);
		rig_check(rig, &query, (const char *[]){ "comm", NULL });
	}
}

static void a_query_loads_no_dictionary_that_its_hosts_do_not_use(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;
	g_autoptr(TallySelector) match = tally_selector_parse("host=host-2", NULL);
	struct store_query query;

	for (unsigned host = 1; host <= 2; host++, rig->now_ns += 11 * DAY)
		rig_put(rig, &(struct recipe){ host, 1, began_ns, 50 }, NULL);
	g_clear_pointer(&rig->store, store_close);
	g_free(ask(rig, "UPDATE chunks SET body = x'ff' WHERE dictionary = 1"));
	g_free(ask(rig, "VACUUM"));
	rig_reopen(rig);
	query = rig_query(rig, 0, rig->now_ns, 0);
	query.match = match;
	rig_check(rig, &query, (const char *[]){ NULL });
}

static void a_stub_is_replaced_after_it_has_reached_every_tier(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe = { 1, 1, rig->now_ns - 9 * DAY, 20, .stub = true };

	for (int round = 0; round < 2; round++, recipe.stub = false) {
		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		assert_sound(rig);
		rig->now_ns += MINUTE;
		rig_settle(rig);
		assert_sound(rig);
	}
}

static void a_crowded_bucket_is_compacted_in_several_goes(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 1; i <= 300; i++)
		rig_put(rig, &(struct recipe){ 1, i, rig->now_ns / DAY * DAY + i, 2 }, NULL);
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	assert_answer(rig, "SELECT count(*) FROM blocks WHERE tier = 3", "1");
	assert_sound(rig);
}

struct dawdler {
	struct rig *rig;
	unsigned calls;
	uint64_t largest_log;
	u128 windows;
};

/* Ingests from within a query, as far as the store can tell alongside it. */
static bool ingest_meanwhile(void *context, const struct store_facts *row, GError **error)
{
	struct dawdler *dawdler = context;
	struct recipe recipe = bulky(++dawdler->calls, dawdler->rig->now_ns);

	recipe.run = 1;
	assert_int_equal(rig_put(dawdler->rig, &recipe, NULL), STORED);
	dawdler->largest_log = MAX(dawdler->largest_log, size_of(dawdler->rig, "tally.db-wal"));
	return true;
}

static void a_long_query_neither_stalls_ingest_nor_grows_the_log(void **state)
{
	struct rig *rig = *state;
	struct dawdler dawdler = { rig };
	struct store_query query = rig_query(rig, 0, rig->now_ns, 0);

	rig->options.max_bytes = 8 * MIB;
	rig_reopen(rig);
	for (unsigned host = 0; host < 40; host++)
		rig_put(rig, &(struct recipe){ host, 1, rig->now_ns - HOUR, 1 }, NULL);
	query.event = "page-faults";
	assert_true(store_facts(rig->store, &query, ingest_meanwhile, &dawdler, NULL));
	assert_int_equal(dawdler.calls, 40);
	assert_in_range(dawdler.largest_log, 1, MIB);
}

static bool expire_meanwhile(void *context, const struct store_facts *row, GError **error)
{
	struct dawdler *dawdler = context;
	struct recipe recipe = bulky(++dawdler->calls, dawdler->rig->now_ns);

	/* Lengthens the log, so that the query has to move on to later transactions. */
	recipe.run = 1;
	rig_put(dawdler->rig, &recipe, NULL);
	if (dawdler->calls == 1)
		maintain_regardless(dawdler->rig, dawdler->rig->now_ns + 5 * HOUR);
	dawdler->windows += row->facts.sum[SUM_WINDOWS];
	return true;
}

static void what_a_running_query_needs_does_not_expire(void **state)
{
	struct rig *rig = *state;
	struct dawdler dawdler = { rig };
	int64_t start_ns = rig->now_ns / MINUTE * MINUTE - HOUR + NS_PER_S;
	struct store_query query = rig_query(rig, start_ns, start_ns + NS_PER_S, 0);
	GError *error = NULL;

	rig->options.max_bytes = 8 * MIB;
	rig_reopen(rig);
	for (unsigned host = 0; host < 20; host++)
		rig_put(rig, &(struct recipe){ host, 1, start_ns, 1 }, NULL);
	rig->now_ns += MINUTE;
	rig_settle(rig);
	query.event = "page-faults";
	assert_true(store_facts(rig->store, &query, expire_meanwhile, &dawdler, NULL));
	assert_int_equal(dawdler.windows, 20);
	assert_false(store_facts(rig->store, &query, expire_meanwhile, &dawdler, &error));
	assert_error(error, "has just expired");
}

static bool expire_the_rest(void *context, const struct store_facts *row, GError **error)
{
	struct rig *rig = context;
	struct store_status status;

	maintain_regardless(rig, rig->now_ns + 25 * HOUR);
	assert_true(store_status(rig->store, &status, NULL));
	assert_int_equal(status.raw_bytes, 0);
	return true;
}

/* Or an open dashboard would keep a full store from making room. */
static void a_running_query_holds_no_raw_batches(void **state)
{
	struct rig *rig = *state;
	struct store_query query = rig_query(rig, 0, rig->now_ns, 0);

	rig->options.raw_retention_ns = DAY;
	rig_reopen(rig);
	rig_put(rig, &(struct recipe){ 0, 1, rig->now_ns - MINUTE, 1 }, NULL);
	assert_true(store_facts(rig->store, &query, expire_the_rest, rig, NULL));
}

#define RELEASED_STORE "tests/fixtures/store-v1/tally.db"

static GBytes *contents_of(const char *path)
{
	char *bytes = NULL;
	size_t size = 0;

	assert_true(g_file_get_contents(path, &bytes, &size, NULL));
	return g_bytes_new_take(bytes, size);
}

static void place_released_store(struct rig *rig)
{
	g_autoptr(GBytes) released = contents_of(RELEASED_STORE);
	g_autofree char *path = path_of(rig, "tally.db");

	g_clear_pointer(&rig->store, store_close);
	assert_true(g_file_set_contents(path, g_bytes_get_data(released, NULL),
					g_bytes_get_size(released), NULL));
}

/* All but the file's header, which also says what kind of log it has. */
static bool is_still_released_store(const struct rig *rig)
{
	const size_t header = 100;
	g_autofree char *path = path_of(rig, "tally.db");
	g_autoptr(GBytes) released = contents_of(RELEASED_STORE), found = contents_of(path);
	size_t size = g_bytes_get_size(released);

	return g_bytes_get_size(found) == size &&
	       memcmp((const char *)g_bytes_get_data(found, NULL) + header,
		      (const char *)g_bytes_get_data(released, NULL) + header, size - header) == 0;
}

/* Completes the upgrade, and returns all that the store then holds as text. */
static char *upgrade_and_describe(struct rig *rig)
{
	g_autofree char *work = path_of(rig, "upgrade"), *stacks = NULL, *facts = NULL,
			*rest = NULL;
	struct store_query query;

	assert_true(migrate_upgrade(&rig->options, NULL));
	assert_false(g_file_test(work, G_FILE_TEST_EXISTS));
	rig_reopen(rig);
	query = rig_query(rig, 0, rig->now_ns, HOUR);
	stacks = rig_stacks(rig, &query, (const char *[]){ "host", "comm", "cpu", NULL }, true);
	facts = rig_facts(rig, &query);
	rest = ask(rig, "SELECT (SELECT count(*) FROM raw) || (SELECT count(*) FROM receipts) ||"
			" (SELECT count(*) FROM stubs) || (SELECT count(*) FROM documents)");
	assert_true(*stacks && *facts);
	return g_strconcat(stacks, facts, rest, NULL);
}

/* Returns whether the fault struck. */
static bool upgrade_with_fault(struct rig *rig, unsigned at, int how)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		fault = (typeof(fault)){ .at = at, .how = how };
		migrate_upgrade(&rig->options, NULL);
		_exit(fault.calls >= at);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(!WIFSIGNALED(status) || WTERMSIG(status) == SIGKILL);
	return status != 0;
}

static void an_upgrade_survives_a_fault_at_any_write(void **state)
{
	unsigned handler = g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE, ignore_log, NULL);
	unsigned at = 0, step = g_getenv("TALLY_TEST_LONG") ? 1 : 7;
	struct rig *rig = *state;
	g_autofree char *expected = NULL;

	place_released_store(rig);
	expected = upgrade_and_describe(rig);
	for (bool struck = true; struck;) {
		g_autofree char *version = NULL, *found = NULL;

		at += step;
		place_released_store(rig);
		struck = upgrade_with_fault(rig, at, at % 3);
		version = ask(rig, "PRAGMA user_version");
		assert_true(g_str_equal(version, "2") || is_still_released_store(rig));
		found = upgrade_and_describe(rig);
		assert_string_equal(found, expected);
	}
	assert_true(at > 100);
	g_log_remove_handler(NULL, handler);
}

static void an_upgrade_on_a_full_disk_gives_its_space_back(void **state)
{
	struct rig *rig = *state;
	g_autofree char *work = path_of(rig, "upgrade");
	GError *error = NULL;

	place_released_store(rig);
	fault = (typeof(fault)){ .at = 90, .how = FAIL_FROM_THEN_ON };
	assert_false(migrate_upgrade(&rig->options, &error));
	fault.at = 0;
	assert_int_equal(error->code, TALLY_ERROR_NO_SPACE);
	assert_error(error, "MiB free beside it");
	assert_false(g_file_test(work, G_FILE_TEST_EXISTS));
	assert_true(is_still_released_store(rig));
}

static void an_upgrade_starts_afresh_if_the_old_store_has_changed(void **state)
{
	struct rig *rig = *state;

	place_released_store(rig);
	assert_true(upgrade_with_fault(rig, 60, DIE));
	assert_true(size_of(rig, "upgrade/tally.db") > 0);
	g_free(ask(rig, "UPDATE documents SET body = 'BODY'"));
	g_free(upgrade_and_describe(rig));
	assert_answer(rig, "SELECT body FROM documents WHERE kind = 'kind'", "BODY");
}

static void assert_refused(struct rig *rig, const char *reason)
{
	GError *error = NULL;

	assert_null(store_open(&rig->options, &error));
	assert_error(error, reason);
}

static void a_file_that_it_cannot_read_is_left_alone(void **state)
{
	struct rig *rig = *state;
	g_autofree char *path = path_of(rig, "tally.db");

	g_clear_pointer(&rig->store, store_close);
	/* Format 3 would be one bit off, and be corrected. */
	g_free(ask(rig, "PRAGMA user_version = 4"));
	assert_refused(rig, "has format 4");
	g_free(ask(rig, "PRAGMA application_id = 7"));
	assert_refused(rig, "another program's database");
	assert_true(g_file_set_contents(path, "a shopping list, and no database at all", -1, NULL));
	assert_refused(rig, "is damaged or is no store");
	assert_int_equal(size_of(rig, "tally.db"), 39);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(failing_the_nth_write_loses_and_doubles_nothing),
		rig_test(an_acknowledgement_follows_a_sync),
		rig_test(compaction_survives_being_killed_at_any_write),
		rig_test(a_repair_survives_a_fault_at_any_write),
		rig_test(expiry_gives_the_space_back),
		rig_test(the_size_limit_takes_raw_batches_first_and_then_history),
		rig_test(a_store_at_its_limit_pushes_back_and_recovers),
		rig_test(batches_that_come_together_do_not_carry_it_past_its_limit),
		rig_test(a_backup_pushes_ingest_back_before_the_log_passes_the_limit),
		rig_test(batches_that_are_not_stored_leave_the_dictionary_alone),
		rig_test(a_query_sums_across_dictionaries),
		rig_test(each_dictionary_is_looked_for_only_in_its_own_time),
		rig_test(a_query_loads_no_dictionary_that_its_hosts_do_not_use),
		rig_test(a_stub_is_replaced_after_it_has_reached_every_tier),
		rig_test(a_crowded_bucket_is_compacted_in_several_goes),
		rig_test(a_long_query_neither_stalls_ingest_nor_grows_the_log),
		rig_test(what_a_running_query_needs_does_not_expire),
		rig_test(a_running_query_holds_no_raw_batches),
		rig_test(an_upgrade_survives_a_fault_at_any_write),
		rig_test(an_upgrade_on_a_full_disk_gives_its_space_back),
		rig_test(an_upgrade_starts_afresh_if_the_old_store_has_changed),
		rig_test(a_file_that_it_cannot_read_is_left_alone),
	};

	g_unsetenv("TALLY_TEST_CLICKHOUSE");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
