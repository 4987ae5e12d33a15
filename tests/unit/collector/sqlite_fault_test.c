/* The SQLite back end when a write fails or the process dies. */
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/store/migrate/migrate.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/sqlite_rig.h"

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

/* A new source, a stub, its whole, and a batch that is late for every tier. */
#define STORY_BATCHES 3

static struct recipe story_batch(const struct rig *rig, unsigned i)
{
	return (struct recipe){ 1, i < 2 ? 2 : 1, rig->now_ns - 2 * DAY - (i < 2 ? 0 : NS_PER_S), 6,
				.stub = i == 0 };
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
			sqlite_rig_maintain(rig, rig->now_ns + MINUTE);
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
		sqlite_rig_assert_sound(rig);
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
		sqlite_rig_maintain(rig, rig->now_ns);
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
		sqlite_rig_assert_sound(rig);
		rig_settle(rig);
		sqlite_rig_assert_sound(rig);
		assert_true(store_status(rig->store, &status, NULL));
		assert_int_equal(status.backlog, 0);
		sqlite_rig_assert_answer(rig, "SELECT min(tier) FROM blocks", "3");
	}
	assert_true(at > 20);
}

static void repair(struct rig *rig)
{
	store_close(store_open(&rig->options, NULL));
}

static void upgrade(struct rig *rig)
{
	migrate_upgrade(&rig->options, NULL);
}

/* Does the work in a child. Returns whether the fault struck. */
static bool run_with_fault(void (*work)(struct rig *), struct rig *rig, unsigned at, int how)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		fault = (typeof(fault)){ .at = at, .how = how };
		work(rig);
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
		g_free(sqlite_rig_ask(
			rig, "UPDATE dictionaries SET first_start = first_start - 0xffffff"));
		struck = run_with_fault(repair, rig, at, at % 3);
		rig_reopen(rig);
		sqlite_rig_assert_sound(rig);
		assert_int_equal(sqlite_rig_size(rig, "repair.db"), 0);
	}
	assert_true(at > 100);
	g_log_remove_handler(NULL, handler);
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
	g_autofree char *path = sqlite_rig_path(rig, "tally.db");

	g_clear_pointer(&rig->store, store_close);
	assert_true(g_file_set_contents(path, g_bytes_get_data(released, NULL),
					g_bytes_get_size(released), NULL));
}

/* All but the file's header, which also says what kind of log it has. */
static bool is_still_released_store(const struct rig *rig)
{
	const size_t header = 100;
	g_autofree char *path = sqlite_rig_path(rig, "tally.db");
	g_autoptr(GBytes) released = contents_of(RELEASED_STORE), found = contents_of(path);
	size_t size = g_bytes_get_size(released);

	return g_bytes_get_size(found) == size &&
	       memcmp((const char *)g_bytes_get_data(found, NULL) + header,
		      (const char *)g_bytes_get_data(released, NULL) + header, size - header) == 0;
}

/* Completes the upgrade, and returns all that the store then holds as text. */
static char *upgrade_and_describe(struct rig *rig)
{
	g_autofree char *work = sqlite_rig_path(rig, "upgrade"), *stacks = NULL, *facts = NULL,
			*rest = NULL;
	struct store_query query;

	assert_true(migrate_upgrade(&rig->options, NULL));
	assert_false(g_file_test(work, G_FILE_TEST_EXISTS));
	rig_reopen(rig);
	query = rig_query(rig, 0, rig->now_ns, HOUR);
	stacks = rig_stacks(rig, &query, (const char *[]){ "host", "comm", "cpu", NULL }, true);
	facts = rig_facts(rig, &query);
	rest = sqlite_rig_ask(
		rig, "SELECT (SELECT count(*) FROM raw) || (SELECT count(*) FROM receipts) ||"
		     " (SELECT count(*) FROM stubs) || (SELECT count(*) FROM documents)");
	assert_true(*stacks && *facts);
	return g_strconcat(stacks, facts, rest, NULL);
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
		struck = run_with_fault(upgrade, rig, at, at % 3);
		version = sqlite_rig_ask(rig, "PRAGMA user_version");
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
	g_autofree char *work = sqlite_rig_path(rig, "upgrade");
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
	assert_true(run_with_fault(upgrade, rig, 60, DIE));
	assert_true(sqlite_rig_size(rig, "upgrade/tally.db") > 0);
	g_free(sqlite_rig_ask(rig, "UPDATE documents SET body = 'BODY'"));
	g_free(upgrade_and_describe(rig));
	sqlite_rig_assert_answer(rig, "SELECT body FROM documents WHERE kind = 'kind'", "BODY");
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
	g_autofree char *path = sqlite_rig_path(rig, "tally.db");

	g_clear_pointer(&rig->store, store_close);
	/* Format 3 would be one bit off, and be corrected. */
	g_free(sqlite_rig_ask(rig, "PRAGMA user_version = 4"));
	assert_refused(rig, "has format 4");
	g_free(sqlite_rig_ask(rig, "PRAGMA application_id = 7"));
	assert_refused(rig, "another program's database");
	assert_true(g_file_set_contents(path, "a shopping list, and no database at all", -1, NULL));
	assert_refused(rig, "is damaged or is no store");
	assert_int_equal(sqlite_rig_size(rig, "tally.db"), 39);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(failing_the_nth_write_loses_and_doubles_nothing),
		rig_test(an_acknowledgement_follows_a_sync),
		rig_test(compaction_survives_being_killed_at_any_write),
		rig_test(a_repair_survives_a_fault_at_any_write),
		rig_test(an_upgrade_survives_a_fault_at_any_write),
		rig_test(an_upgrade_on_a_full_disk_gives_its_space_back),
		rig_test(an_upgrade_starts_afresh_if_the_old_store_has_changed),
		rig_test(a_file_that_it_cannot_read_is_left_alone),
	};

	g_unsetenv("TALLY_TEST_CLICKHOUSE");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
