#include "collector/store/sqlite/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "collector/store/sqlite/schema.h"

#define PAGE_BYTES 4096
#define MAX_LOG_BYTES (32 * MIB)
#define LOG_SHARE 32 /* the log's usual length is at most this part of the room that there is */
#define IDLE_READERS 8
#define STEP_ASIDE_US G_USEC_PER_SEC

struct Database {
	char *path, *log_path;
	Connection *writer;
	int log_limit;		  /* in pages, between checkpoints */
	int log_pages, log_saved; /* the writer's: its length now and at the last checkpoint */

	GMutex lock;
	GCond changed;
	uint64_t next_turn, turn;
	GQueue idle;
	unsigned reading;
	bool crowded; /* readers have kept the log from starting over */
};

static int note_log(void *context, sqlite3 *db, const char *name, int pages)
{
	Database *database = context;

	if (pages <= database->log_pages)
		database->log_saved = 0;
	database->log_pages = pages;
	return SQLITE_OK;
}

static int log_limit(const char *folder, uint64_t max_bytes)
{
	uint64_t room = max_bytes ? max_bytes : UINT64_MAX;
	struct statvfs disk;

	if (statvfs(folder, &disk) == 0 && disk.f_blocks)
		room = MIN(room, (uint64_t)disk.f_blocks * disk.f_frsize);
	return MIN(MAX_LOG_BYTES, room / LOG_SHARE) / PAGE_BYTES;
}

/* SQLite gives the files that it makes beside a database the mode of the database. */
static void make_private(const char *path)
{
	static const char *const suffixes[] = { "", "-wal", "-shm", "-journal" };
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0)
		close(fd);
	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(path, suffixes[i], NULL);
		struct stat file;

		if (stat(name, &file) == 0 && file.st_mode & 0077 &&
		    chmod(name, file.st_mode & 0700) != 0)
			g_warning("cannot keep other users from reading %s: %s\n"
				  "  give it to the collector's user",
				  name, g_strerror(errno));
	}
}

static bool prepare_writer(Database *database, GError **error)
{
	g_autofree char *settings = g_strdup_printf(
		"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
		"PRAGMA cache_size = -32768; PRAGMA journal_size_limit = %d",
		2 * database->log_limit * PAGE_BYTES);

	make_private(database->path);
	database->writer = connection_open(database->path, error);
	if (!database->writer || !schema_ensure(database->writer, database->path, error))
		return false;
	connection_script(database->writer, settings);
	sqlite3_wal_hook(database->writer->db, note_log, database);
	return connection_check(database->writer, error);
}

Database *database_open(const char *folder, uint64_t max_bytes, GError **error)
{
	Database *database = g_new0(Database, 1);

	g_mutex_init(&database->lock);
	g_cond_init(&database->changed);
	database->path = g_build_filename(folder, DATABASE_FILE, NULL);
	database->log_path = g_strconcat(database->path, "-wal", NULL);
	database->log_limit = log_limit(folder, max_bytes);
	if (!prepare_writer(database, error))
		g_clear_pointer(&database, database_close);
	return database;
}

void database_close(Database *database)
{
	g_queue_clear_full(&database->idle, (GDestroyNotify)connection_close);
	g_clear_pointer(&database->writer, connection_close);
	g_cond_clear(&database->changed);
	g_mutex_clear(&database->lock);
	g_free(database->path);
	g_free(database->log_path);
	g_free(database);
}

/* In order of arrival: with a plain mutex, back-to-back steps of maintenance could starve ingest.
 */
static void take_turn(Database *database)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&database->lock);
	uint64_t mine = database->next_turn++;

	while (database->turn != mine)
		g_cond_wait(&database->changed, &database->lock);
}

static void end_turn(Database *database)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&database->lock);

	database->crowded = database->log_pages >= 2 * database->log_limit && database->reading;
	database->turn++;
	g_cond_broadcast(&database->changed);
}

/* A passive checkpoint waits for nobody. If it fails, the log still has everything. */
static void save_log(Database *database)
{
	database->log_saved = database->log_pages;
	sqlite3_wal_checkpoint(database->writer->db, NULL);
}

static bool trim(Database *database)
{
	sqlite3 *db = database->writer->db;
	int result;

	sqlite3_busy_timeout(db, 0);
	result = sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(db, CONNECTION_BUSY_TIMEOUT_MS);
	if (result == SQLITE_OK)
		database->log_pages = database->log_saved = 0;
	return result == SQLITE_OK;
}

bool database_trim(Database *database)
{
	bool trimmed;

	take_turn(database);
	trimmed = trim(database);
	end_turn(database);
	return trimmed;
}

Connection *database_write(Database *database)
{
	take_turn(database);
	connection_run(database->writer, "BEGIN IMMEDIATE", NULL);
	return database->writer;
}

bool database_commit(Database *database, GError **error)
{
	connection_run(database->writer, "COMMIT", NULL);
	if (!connection_check(database->writer, error)) {
		database_roll_back(database);
		return false;
	}
	/* Once all is saved, the next transaction starts the log over unless it has readers. */
	if (database->log_pages - database->log_saved >= database->log_limit)
		save_log(database);
	end_turn(database);
	return true;
}

void database_roll_back(Database *database)
{
	connection_roll_back(database->writer);
	connection_check(database->writer, NULL);
	/* The likeliest cause is a lack of space, and the log may be holding some. */
	trim(database);
	end_turn(database);
}

static void enter(Database *database, Connection *connection)
{
	int64_t limit_us = g_get_monotonic_time() + STEP_ASIDE_US;

	g_mutex_lock(&database->lock);
	/* Not for ever: the reader in the way may be this thread, further up its stack. */
	while (database->crowded &&
	       g_cond_wait_until(&database->changed, &database->lock, limit_us))
		continue;
	database->reading++;
	g_mutex_unlock(&database->lock);
	connection_run(connection, "BEGIN", NULL);
}

static void leave(Database *database, Connection *connection)
{
	bool last;

	connection_roll_back(connection);
	g_mutex_lock(&database->lock);
	last = --database->reading == 0 && database->crowded;
	g_mutex_unlock(&database->lock);
	if (last)
		database_trim(database);
}

Connection *database_read(Database *database, GError **error)
{
	Connection *connection;

	g_mutex_lock(&database->lock);
	connection = g_queue_pop_head(&database->idle);
	g_mutex_unlock(&database->lock);
	if (!connection) {
		connection = connection_open(database->path, error);
		if (!connection)
			return NULL;
		connection_script(connection, "PRAGMA query_only = ON");
	}
	enter(database, connection);
	return connection;
}

void database_step_aside(Database *database, Connection *connection)
{
	bool crowded;

	g_mutex_lock(&database->lock);
	crowded = database->crowded;
	g_mutex_unlock(&database->lock);
	if (crowded) {
		leave(database, connection);
		enter(database, connection);
	}
}

void database_end_read(Database *database, Connection *connection)
{
	leave(database, connection);
	connection_check(connection, NULL);
	g_mutex_lock(&database->lock);
	if (database->idle.length < IDLE_READERS)
		g_queue_push_head(&database->idle, g_steal_pointer(&connection));
	g_mutex_unlock(&database->lock);
	g_clear_pointer(&connection, connection_close);
}

struct space database_space(Database *database, Connection *connection)
{
	int64_t pages = connection_integer(connection, "PRAGMA page_count", NULL, 0);
	int64_t free_pages = connection_integer(connection, "PRAGMA freelist_count", NULL, 0);
	struct space space = { (pages - free_pages) * PAGE_BYTES, free_pages * PAGE_BYTES,
			       .disk_bytes = INT64_MAX,
			       .reserve_bytes = (uint64_t)4 * database->log_limit * PAGE_BYTES };
	struct statvfs disk;
	struct stat log;

	if (stat(database->log_path, &log) == 0)
		space.log_bytes = log.st_size;
	if (statvfs(database->path, &disk) == 0 && disk.f_blocks)
		space.disk_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	return space;
}
