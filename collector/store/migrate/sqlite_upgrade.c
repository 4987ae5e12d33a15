#include "collector/store/migrate/sqlite_upgrade.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "collector/store/migrate/sqlite_reader.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/load.h"
#include "collector/store/sqlite/schema.h"

#define WORK_FOLDER "upgrade"

typedef struct {
	char *old_file, *folder, *work_folder, *new_file;
} Paths;

static void paths_clear(Paths *paths)
{
	g_free(paths->old_file);
	g_free(paths->folder);
	g_free(paths->work_folder);
	g_free(paths->new_file);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Paths, paths_clear)

/* The database goes last, so that no log is ever left to be taken for that of a new one. */
static void remove_work(const Paths *paths)
{
	static const char *const suffixes[] = { "-wal", "-shm", "-journal", "" };

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(paths->new_file, suffixes[i], NULL);

		unlink(name);
	}
	rmdir(paths->work_folder);
}

static bool fail_on(const char *action, const char *path, GError **error)
{
	return tally_fail(error, errno == ENOSPC ? TALLY_ERROR_NO_SPACE : TALLY_ERROR_FAILED,
			  "cannot %s %s: %s", action, path, g_strerror(errno));
}

static bool copy(const Paths *paths, const struct store_options *options, SqliteReader *from,
		 GError **error)
{
	struct store_options of_new = *options;
	g_autoptr(SqliteLoad) load = NULL;

	if (g_mkdir_with_parents(paths->work_folder, 0700) != 0)
		return fail_on("create", paths->work_folder, error);
	of_new.data_dir = paths->work_folder;
	load = sqlite_load_open(&of_new, error);
	return load && load_run(sqlite_reader_view(from), &sqlite_loader, load, error) &&
	       sqlite_load_flush(load, error);
}

/* What an earlier attempt left may be of no use, as when the older release has run since. */
static bool resume_or_copy(const Paths *paths, const struct store_options *options,
			   SqliteReader *from, GError **error)
{
	if (g_file_test(paths->new_file, G_FILE_TEST_EXISTS) && copy(paths, options, from, NULL))
		return true;
	remove_work(paths);
	if (copy(paths, options, from, error))
		return true;
	remove_work(paths);
	return false;
}

static bool replace_old_file(const Paths *paths, GError **error)
{
	int folder;
	bool synced;

	if (rename(paths->new_file, paths->old_file) != 0)
		return fail_on("replace", paths->old_file, error);
	folder = open(paths->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	synced = (folder >= 0 && fsync(folder) == 0) || fail_on("sync", paths->folder, error);
	if (folder >= 0)
		close(folder);
	return synced;
}

/* SQLite reports only an I/O error where there is no room for the index of its log. */
static bool is_disk_full(const Paths *paths)
{
	struct statvfs disk;

	return statvfs(paths->folder, &disk) == 0 && disk.f_bavail * disk.f_frsize < MIB;
}

static bool explain(const Paths *paths, const GError *failure, GError **error)
{
	g_autofree char *cause = g_strndup(failure->message, strcspn(failure->message, "\n"));
	struct stat old = { 0 };

	stat(paths->old_file, &old);
	if (failure->code == TALLY_ERROR_NO_SPACE ||
	    (failure->code == TALLY_ERROR_UNAVAILABLE && is_disk_full(paths)))
		return tally_fail(
			error, TALLY_ERROR_NO_SPACE,
			"cannot upgrade %s, which is unchanged: %s\n"
			"  the upgrade needs up to %lld MiB free beside it: make room, or "
			"run the release that wrote it",
			paths->old_file, cause, (long long)(old.st_size / MIB + 64));
	return tally_fail(error, failure->code, "cannot upgrade %s, which is unchanged: %s",
			  paths->old_file, failure->message);
}

bool sqlite_upgrade(const struct store_options *options, GError **error)
{
	g_autofree char *path = g_build_filename(options->data_dir, DATABASE_FILE, NULL);
	g_auto(Paths) paths = { realpath(path, NULL) };
	g_autoptr(SqliteReader) from = NULL;
	g_autoptr(GError) failure = NULL;
	int version;

	if (!paths.old_file)
		return true;
	paths.folder = g_path_get_dirname(paths.old_file);
	paths.work_folder = g_build_filename(paths.folder, WORK_FOLDER, NULL);
	paths.new_file = g_build_filename(paths.work_folder, DATABASE_FILE, NULL);
	version = sqlite_reader_version(paths.old_file);
	if (!version && is_disk_full(&paths))
		return tally_fail(
			error, TALLY_ERROR_NO_SPACE,
			"cannot open %s, since its disk is full\n  make room, and start again",
			paths.old_file);
	/* store_open() says what is wrong with a file that is no store. */
	if (version != 1) {
		rmdir(paths.work_folder);
		return true;
	}
	g_message("upgrading %s to format %d; agents spool meanwhile", paths.old_file,
		  SCHEMA_VERSION);
	from = sqlite_reader_open(paths.old_file, &failure);
	if (!from || !resume_or_copy(&paths, options, from, &failure) ||
	    !sqlite_reader_remove_log(from, &failure))
		return explain(&paths, failure, error);
	g_clear_pointer(&from, sqlite_reader_close);
	if (!replace_old_file(&paths, error))
		return false;
	remove_work(&paths);
	g_message("the upgrade is complete");
	return true;
}
