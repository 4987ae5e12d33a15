#include "tests/unit/collector/sqlite_rig.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include "tests/support/unit.h"

char *sqlite_rig_path(const struct rig *rig, const char *name)
{
	return g_build_filename(rig->options.data_dir, name, NULL);
}

uint64_t sqlite_rig_size(const struct rig *rig, const char *name)
{
	g_autofree char *path = sqlite_rig_path(rig, name);
	struct stat file;

	return stat(path, &file) == 0 ? file.st_size : 0;
}

char *sqlite_rig_ask(const struct rig *rig, const char *sql)
{
	g_autofree char *path = sqlite_rig_path(rig, "tally.db");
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

void sqlite_rig_assert_answer(const struct rig *rig, const char *sql, const char *expected)
{
	g_autofree char *value = sqlite_rig_ask(rig, sql);

	assert_string_equal(value, expected);
}

void sqlite_rig_assert_sound(struct rig *rig)
{
	rig_check_all(rig);
	sqlite_rig_assert_answer(rig, "PRAGMA integrity_check", "ok");
	sqlite_rig_assert_answer(
		rig,
		"SELECT (SELECT count(*) FROM cells) = (SELECT count(*) FROM blocks) AND"
		" (SELECT value FROM totals WHERE name = 'backlog') ="
		" (SELECT count(*) FROM blocks WHERE tier = 0 AND NOT compacted)",
		"1");
}

void sqlite_rig_maintain(struct rig *rig, int64_t now_ns)
{
	for (bool more = true; more && store_maintain(rig->store, now_ns, &more, NULL);)
		continue;
}
