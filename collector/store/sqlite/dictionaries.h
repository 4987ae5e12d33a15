/*
 * The store's dictionaries. New stacks never stop coming, so the one in use is retired when it is
 * large or old, and is deleted once the last block that refers to it has expired. Any thread.
 *
 * Memory runs ahead of the file: each transaction that adds a block also saves whatever its
 * dictionary has that the file lacks, so a failed one leaves nothing to undo.
 */
#pragma once

#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/dictionary.h"
#include "collector/store/store.h"

typedef struct Dictionaries Dictionaries;

Dictionaries *dictionaries_new(const struct store_options *options);
/* Reads the newest one, to carry it on. No other thread may be using them. */
bool dictionaries_load(Dictionaries *dictionaries, Connection *connection, GError **error);
void dictionaries_free(Dictionaries *dictionaries);

/*
 * dictionary_add() on the one in use, which it returns a reference to. Agents that take far more
 * than their share use one `apart`, which can be deleted with their data.
 */
Dictionary *dictionaries_add(Dictionaries *dictionaries, const Digest *digest, bool apart,
			     int64_t now_ns, const struct numbered *numbered);
/* In the transaction that stores a block of the window at `start_ns`. */
void dictionaries_save(Dictionaries *dictionaries, Connection *connection, Dictionary *dictionary,
		       int64_t start_ns);

/*
 * A reference to one that the connection's transaction can see. Without `stacks`, it may have only
 * its series.
 */
Dictionary *dictionaries_get(Dictionaries *dictionaries, Connection *connection, int64_t id,
			     bool stacks, GError **error);
/* As much of it as the blocks that the connection's transaction can see refer to. */
struct extent dictionaries_extent(Dictionaries *dictionaries, Connection *connection,
				  const Dictionary *dictionary);

/* Deletes one that no block refers to. */
void dictionaries_delete(Dictionaries *dictionaries, Connection *connection, int64_t id);
/* Deletes those whose windows all start before `oldest_ns`. */
void dictionaries_expire(Dictionaries *dictionaries, Connection *connection, int64_t oldest_ns);

/*
 * To change a dictionary's entries: close it to new batches, wait for the puts that were using it,
 * read a private copy, and put that in its place with the same extent.
 */
/* Returns whether it was the one in use. */
bool dictionaries_close(Dictionaries *dictionaries, int64_t id);
Dictionary *dictionaries_read(Connection *connection, int64_t id, GError **error);
/* In a transaction of its own. Unless it `is_used`, it is deleted instead. */
bool dictionaries_replace(Dictionaries *dictionaries, Database *database, const Dictionary *copy,
			  bool is_used, GError **error);
/* Makes the copy the one in use. */
void dictionaries_resume(Dictionaries *dictionaries, Dictionary *copy);

/* False if it is damaged. `intact` is the extent before the damage. */
bool dictionaries_verify(Connection *connection, int64_t id, struct extent *intact);
/*
 * If it is damaged, writes it again from memory, or else cuts it to its intact extent, and returns
 * true. No batch may be put meanwhile.
 */
bool dictionaries_repair(Dictionaries *dictionaries, Connection *connection, int64_t id);
