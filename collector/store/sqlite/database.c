#include "collector/store/sqlite/database.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "collector/store/sqlite/checksum_vfs.h"
#include "collector/store/sqlite/files.h"
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/wal.h"

#define MAX_LOG_BYTES (32 * MIB)
#define LOG_SHARE 32 /* the log's usual length is at most this part of the room that there is */
#define IDLE_READERS 8
#define STEP_ASIDE_US G_USEC_PER_SEC
#define OUTSIDER_RETRY_US ((int64_t)5 * G_USEC_PER_SEC)

struct Database {
	char *path, *log_path;
	Connection *writer;
	int log_limit;	       /* in pages, between checkpoints */
	_Atomic int log_pages; /* its length */
	int log_saved;	       /* the writer's: its length at the last checkpoint */

	GMutex lock;
	GCond changed;
	uint64_t next_turn, turn;
	GQueue idle;
	unsigned reading;
	bool crowded;		   /* readers have kept the log from starting over */
	int64_t outsider_until_us; /* another program's reader has, so ours need not step aside */

	_Atomic bool damaged, lost_commits;
	unsigned n_corrected; /* bits of the log, at the start */
};

static int note_log(void *context, sqlite3 *db, const char *name, int pages)
{
	Database *database = context;

	if (pages <= database->log_pages)
		database->log_saved = 0;
	database->log_pages = pages;
	return SQLITE_OK;
}

static bool is_log_long(const Database *database)
{
	return database->log_pages >= 2 * database->log_limit;
}

static int log_limit(const char *folder, uint64_t max_bytes)
{
	uint64_t room = max_bytes ? max_bytes : UINT64_MAX;
	struct statvfs disk;

	if (statvfs(folder, &disk) == 0 && disk.f_blocks)
		room = MIN(room, (uint64_t)disk.f_blocks * disk.f_frsize);
	return MIN(MAX_LOG_BYTES, room / LOG_SHARE) / PAGE_BYTES;
}

/* Before SQLite reads a log that a crash has left. */
static void inspect_log(Database *database)
{
	struct wal_damage damage = wal_inspect(database->log_path, true);

	if (damage.n_corrected)
		g_warning("corrected a flipped bit in %s\n  check the disk and the memory",
			  database->log_path);
	database->n_corrected = damage.n_corrected;
	database->damaged = database->lost_commits = damage.cut_short;
}

static bool prepare_writer(Database *database, GError **error)
{
	g_autofree char *settings = g_strdup_printf(
		"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
		"PRAGMA cache_size = -32768; PRAGMA journal_size_limit = %d",
		2 * database->log_limit * PAGE_BYTES);
	Connection *writer = database->writer = connection_open(database->path, error);

	if (!writer || !schema_ensure(writer, database->path, error))
		return false;
	if (!checksum_vfs_file(writer->db))
		return tally_fail(error, TALLY_ERROR_DAMAGED,
				  "the header of %s is damaged\n"
				  "  restore it from a backup, or move it away to start afresh",
				  database->path);
	connection_script(writer, settings);
	sqlite3_db_release_memory(writer->db);
	sqlite3_wal_hook(writer->db, note_log, database);
	writer->damaged = &database->damaged;
	return connection_check(writer, error);
}

Database *database_open(const char *folder, uint64_t max_bytes, GError **error)
{
	Database *database = g_new0(Database, 1);
	g_autofree char *real_path = NULL;
	bool opened;

	g_mutex_init(&database->lock);
	g_cond_init(&database->changed);
	database->path = g_build_filename(folder, DATABASE_FILE, NULL);
	files_make_private(database->path);
	real_path = realpath(database->path, NULL);
	database->log_path = g_strconcat(real_path ?: database->path, "-wal", NULL);
	database->log_limit = log_limit(folder, max_bytes);
	inspect_log(database);
	/* A repair needs the writer, even if the schema is damaged. The first reader finds that. */
	checksum_vfs_tolerate(true);
	opened = files_add_checksums(database->path, error) && prepare_writer(database, error);
	checksum_vfs_tolerate(false);
	if (!opened)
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

/*
 * In order of arrival: with a plain mutex, back-to-back steps of maintenance could starve ingest.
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

	database->crowded = is_log_long(database) && database->reading &&
			    g_get_monotonic_time() >= database->outsider_until_us;
	database->turn++;
	g_cond_broadcast(&database->changed);
}

static bool trim(Database *database)
{
	sqlite3 *db = database->writer->db;
	int result, pages = -1;

	sqlite3_busy_timeout(db, 0);
	result = sqlite3_wal_checkpoint_v2(db, NULL, SQLITE_CHECKPOINT_TRUNCATE, &pages, NULL);
	sqlite3_busy_timeout(db, CONNECTION_BUSY_TIMEOUT_MS);
	if (pages >= 0)
		database->log_pages = database->log_saved = pages;
	g_mutex_lock(&database->lock);
	if (result == SQLITE_BUSY && !database->reading)
		database->outsider_until_us = g_get_monotonic_time() + OUTSIDER_RETRY_US;
	g_mutex_unlock(&database->lock);
	return result == SQLITE_OK;
}

/* It waits for nobody. If it fails, the log still has everything. */
static void save_log(Database *database)
{
	database->log_saved = database->log_pages;
	if (is_log_long(database))
		trim(database);
	else
		sqlite3_wal_checkpoint(database->writer->db, NULL);
}

bool database_trim(Database *database)
{
	bool trimmed;

	take_turn(database);
	trimmed = trim(database);
	end_turn(database);
	return trimmed;
}

Connection *database_lock(Database *database)
{
	take_turn(database);
	return database->writer;
}

void database_unlock(Database *database)
{
	trim(database);
	end_turn(database);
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
	database_unlock(database);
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
		connection->damaged = &database->damaged;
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
	space.log_is_long = is_log_long(database);
	if (statvfs(database->path, &disk) == 0 && disk.f_blocks)
		space.disk_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	return space;
}

struct database_damage database_damage(Database *database)
{
	return (struct database_damage){ database->damaged, database->lost_commits,
					 database->n_corrected + checksum_vfs_count_corrected() };
}

void database_clear_damage(Database *database)
{
	database->damaged = database->lost_commits = false;
}
