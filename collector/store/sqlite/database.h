/*
 * The store's file: one connection that writes, in turns, and a pool of others that read.
 *
 * Readers never hold up the writer. Overlapping readers would keep the write-ahead log from ever
 * starting over, so when it has grown long they all step aside for a moment instead. Another
 * program's reader, such as a backup, does not, and the log then grows until expiry.c stops writes.
 */
#pragma once

#include "collector/store/sqlite/connection.h"

#define DATABASE_FILE "tally.db"

typedef struct Database Database;

Database *database_open(const char *folder, uint64_t max_bytes, GError **error);
void database_close(Database *database);

/* Waits its turn, and begins a transaction that one of the next two calls must end. */
Connection *database_write(Database *database);
/* Durable if true. Rolls back if anything has failed on the connection. */
bool database_commit(Database *database, GError **error);
void database_roll_back(Database *database);

/* Waits its turn, and gives the writer outside a transaction. Unlocking also trims the log. */
Connection *database_lock(Database *database);
void database_unlock(Database *database);

/* Begins a transaction that sees one state of the store. */
Connection *database_read(Database *database, GError **error);
/*
 * Lets the log start over if it must, after which the connection sees a later state. No rows are
 * open.
 */
void database_step_aside(Database *database, Connection *connection);
void database_end_read(Database *database, Connection *connection);

struct space {
	uint64_t used_bytes, free_bytes; /* within the file */
	uint64_t log_bytes;
	bool log_is_long;	/* a reader has kept it from starting over */
	uint64_t disk_bytes;	/* what the file system has left */
	uint64_t reserve_bytes; /* what the log and the deletion of old data may need of that */
};

struct space database_space(Database *database, Connection *connection);
/* Empties the log into the file and cuts both to size, unless a reader is in the way. */
bool database_trim(Database *database);

struct database_damage {
	bool found;	      /* by any of its connections */
	bool lost_commits;    /* with a part of the log that a crash had left */
	uint64_t n_corrected; /* flipped bits */
};

struct database_damage database_damage(Database *database);
/* After a repair. */
void database_clear_damage(Database *database);
