/*
 * The store's dictionaries. New stacks never stop coming, so the one in use is retired when it is
 * large or old, and is deleted once the last tile that refers to it has expired. Any thread.
 *
 * Memory runs ahead of the file: each transaction that adds a tile also saves whatever its
 * dictionary has that the file lacks, so a failed one leaves nothing to undo.
 */
#pragma once

#include "collector/store/sqlite/dictionary.h"
#include "collector/store/sqlite/link.h"
#include "collector/store/store.h"

typedef struct Shelf Shelf;

Shelf *shelf_open(Link *link, const struct store_options *options, GError **error);
void shelf_free(Shelf *shelf);

/*
 * dictionary_add() on the one in use, which it returns a reference to. Agents that take far more
 * than their share use one `apart`, which can be deleted with their data.
 */
Dictionary *shelf_add(Shelf *shelf, const Digest *digest, bool apart, int64_t now_ns,
		      const struct numbered *numbered);
/* In the transaction that stores a tile of the window at `start_ns`. */
void shelf_save(Shelf *shelf, Link *link, Dictionary *dictionary, int64_t start_ns);

/* A reference to one that the link's transaction can see. Without `stacks`, it may have only its
 * series. */
Dictionary *shelf_get(Shelf *shelf, Link *link, int64_t id, bool stacks, GError **error);
/* As much of it as the tiles that the link's transaction can see refer to. */
struct extent shelf_extent(Shelf *shelf, Link *link, const Dictionary *dictionary);

/* Deletes one that no tile refers to. */
void shelf_delete(Shelf *shelf, Link *link, int64_t id);
/* Deletes those whose windows all start before `oldest_ns`. */
void shelf_expire(Shelf *shelf, Link *link, int64_t oldest_ns);
