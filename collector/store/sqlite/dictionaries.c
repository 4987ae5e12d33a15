#include "collector/store/sqlite/dictionaries.h"

#define MAX_TEXT_BYTES (96 * MIB)
#define LIVES_PER_RETENTION 3
#define SIZE_SHARE 8 /* a dictionary takes at most about this part of --max-size */
#define BYTES_PER_NODE 3
/* The small chunks of single commits are repacked as one when they add up to this. */
#define SEAL_BYTES (128 * KIB)
#define SEAL_LEVEL 7
/* A large fleet is read in pieces, each of which needs a dictionary or two. */
#define MAX_LOADED 2

struct Dictionaries {
	const struct store_options *options;
	GMutex lock;
	int64_t next_id;
	Dictionary *current; /* NULL until one is needed */
	Dictionary *apart;   /* the same, for agents that take far more than their share */
	Dictionary *retired; /* the one before, which may have more than the file has yet */
	GQueue loaded;	     /* those that queries had to read from the file, the last used first */
};

static struct extent extent_at(Rows *rows, int column)
{
	return (struct extent){ rows_integer(rows, column), rows_integer(rows, column + 1),
				rows_integer(rows, column + 2) };
}

static bool extent_covers(struct extent extent, struct extent other)
{
	return extent.functions >= other.functions && extent.series >= other.series &&
	       extent.nodes >= other.nodes;
}

struct saved {
	int64_t created_ns;
	struct extent extent, sealed;
};

static struct saved find_saved(Connection *connection, int64_t id)
{
	g_autoptr(Rows) rows = connection_select(
		connection,
		"SELECT created, functions, series, nodes, sealed_functions, sealed_series,"
		" sealed_nodes FROM dictionaries WHERE id = ?",
		VALUES(INTEGER(id)));

	if (!connection_next(connection, rows))
		return (struct saved){ 0, EXTENT_EMPTY, EXTENT_EMPTY };
	return (struct saved){ rows_integer(rows, 0), extent_at(rows, 1), extent_at(rows, 4) };
}

/* Sets `intact` to the extent of the chunks that it could unpack. */
static bool unpack_chunks(Connection *connection, Dictionary *dictionary, bool stacks,
			  struct extent *intact)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT body FROM chunks WHERE dictionary = ? ORDER BY sealed DESC, id",
		VALUES(INTEGER(dictionary->id)));

	*intact = EXTENT_EMPTY;
	while (connection_next(connection, rows) &&
	       dictionary_unpack(dictionary, rows_blob(rows, 0), stacks, &connection->failure))
		*intact = dictionary->extent;
	return !connection->failure;
}

static bool extent_equal(struct extent a, struct extent b)
{
	return extent_covers(a, b) && extent_covers(b, a);
}

static Dictionary *load(Connection *connection, int64_t id, bool stacks, GError **error)
{
	struct saved saved = find_saved(connection, id);
	g_autoptr(Dictionary) dictionary = dictionary_new(id, saved.created_ns);
	struct extent extent;

	if (unpack_chunks(connection, dictionary, stacks, &extent) && stacks &&
	    !extent_equal(extent, saved.extent))
		unpack_fail(&connection->failure, "dictionary");
	return connection_check(connection, error) ? g_steal_pointer(&dictionary) : NULL;
}

Dictionaries *dictionaries_new(const struct store_options *options)
{
	Dictionaries *dictionaries = g_new(Dictionaries, 1);

	*dictionaries = (Dictionaries){ options, .next_id = 1 };
	g_mutex_init(&dictionaries->lock);
	return dictionaries;
}

bool dictionaries_load(Dictionaries *dictionaries, Connection *connection, GError **error)
{
	int64_t last_id =
		connection_integer(connection, "SELECT max(id) FROM dictionaries", NULL, 0);
	g_autoptr(Dictionary) last = NULL;

	dictionaries->next_id = last_id + 1;
	if (!last_id)
		return connection_check(connection, error);
	last = load(connection, last_id, true, error);
	if (last)
		dictionaries_resume(dictionaries, last);
	return last;
}

void dictionaries_free(Dictionaries *dictionaries)
{
	g_clear_pointer(&dictionaries->current, dictionary_unref);
	g_clear_pointer(&dictionaries->apart, dictionary_unref);
	g_clear_pointer(&dictionaries->retired, dictionary_unref);
	g_queue_clear_full(&dictionaries->loaded, (GDestroyNotify)dictionary_unref);
	g_mutex_clear(&dictionaries->lock);
	g_free(dictionaries);
}

static bool is_worn(const Dictionaries *dictionaries, const Dictionary *dictionary, int64_t now_ns)
{
	uint64_t bytes = dictionary->text_bytes / 4 + dictionary->extent.nodes * BYTES_PER_NODE;

	return dictionary->text_bytes > MAX_TEXT_BYTES ||
	       (dictionaries->options->max_bytes &&
		bytes > dictionaries->options->max_bytes / SIZE_SHARE) ||
	       ABS(now_ns - dictionary->created_ns) >
		       dictionaries->options->retention_ns / LIVES_PER_RETENTION;
}

static void retire(Dictionaries *dictionaries, Dictionary **in_use)
{
	dictionary_drop_index(*in_use);
	g_clear_pointer(&dictionaries->retired, dictionary_unref);
	dictionaries->retired = g_steal_pointer(in_use);
}

Dictionary *dictionaries_add(Dictionaries *dictionaries, const Digest *digest, bool apart,
			     int64_t now_ns, const struct numbered *numbered)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dictionaries->lock);
	Dictionary **in_use = apart ? &dictionaries->apart : &dictionaries->current;

	if (*in_use &&
	    (!dictionary_has_room(*in_use, digest) || is_worn(dictionaries, *in_use, now_ns)))
		retire(dictionaries, in_use);
	if (!*in_use) {
		*in_use = dictionary_new(dictionaries->next_id++, now_ns);
		dictionary_build_index(*in_use);
	}
	dictionary_add(*in_use, digest, numbered);
	return dictionary_ref(*in_use);
}

static struct extent extent_held(Dictionaries *dictionaries, const Dictionary *dictionary)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dictionaries->lock);

	return dictionary->extent;
}

struct extent dictionaries_extent(Dictionaries *dictionaries, Connection *connection,
				  const Dictionary *dictionary)
{
	struct extent saved = find_saved(connection, dictionary->id).extent;
	struct extent held = extent_held(dictionaries, dictionary);

	return extent_covers(held, saved) ? saved : held;
}

/* Roughly what the entries between two extents take when packed. */
static size_t packed_bytes(struct extent from, struct extent to)
{
	return (size_t)(to.functions - from.functions + to.series - from.series) * 32 +
	       (size_t)(to.nodes - from.nodes) * BYTES_PER_NODE;
}

static void save_chunk(Connection *connection, const Dictionary *dictionary, struct saved *saved,
		       struct extent extent)
{
	bool seal = packed_bytes(saved->sealed, extent) >= SEAL_BYTES;
	g_autoptr(GString) chunk = g_string_new(NULL);

	dictionary_pack(dictionary, seal ? saved->sealed : saved->extent, extent,
			seal ? SEAL_LEVEL : 1, chunk);
	if (seal) {
		connection_run(connection, "DELETE FROM chunks WHERE dictionary = ? AND sealed = 0",
			       VALUES(INTEGER(dictionary->id)));
		saved->sealed = extent;
	}
	connection_run(connection, "INSERT INTO chunks (dictionary, sealed, body) VALUES (?, ?, ?)",
		       VALUES(INTEGER(dictionary->id), INTEGER(seal), PACKED(chunk)));
}

void dictionaries_save(Dictionaries *dictionaries, Connection *connection, Dictionary *dictionary,
		       int64_t start_ns)
{
	struct extent extent = extent_held(dictionaries, dictionary);
	struct saved saved = find_saved(connection, dictionary->id);

	if (!connection->failure && !extent_covers(saved.extent, extent))
		save_chunk(connection, dictionary, &saved, extent);
	connection_run(connection,
		       "INSERT INTO dictionaries VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
		       " ON CONFLICT DO UPDATE SET first_start = min(first_start, ?3),"
		       " last_start = max(last_start, ?3), functions = ?4, series = ?5, nodes = ?6,"
		       " sealed_functions = ?7, sealed_series = ?8, sealed_nodes = ?9",
		       VALUES(INTEGER(dictionary->id), INTEGER(dictionary->created_ns),
			      INTEGER(start_ns), INTEGER(extent.functions), INTEGER(extent.series),
			      INTEGER(extent.nodes), INTEGER(saved.sealed.functions),
			      INTEGER(saved.sealed.series), INTEGER(saved.sealed.nodes)));
}

/* Takes it out of the queue. NULL if it is not there. */
static Dictionary *take_loaded(Dictionaries *dictionaries, int64_t id)
{
	for (GList *at = dictionaries->loaded.head; at; at = at->next) {
		Dictionary *dictionary = at->data;

		if (dictionary->id == id) {
			g_queue_delete_link(&dictionaries->loaded, at);
			return dictionary;
		}
	}
	return NULL;
}

static void keep_loaded(Dictionaries *dictionaries, Dictionary *dictionary)
{
	G_GNUC_UNUSED g_autoptr(Dictionary) older = take_loaded(dictionaries, dictionary->id);

	g_queue_push_head(&dictionaries->loaded, dictionary_ref(dictionary));
	if (dictionaries->loaded.length > MAX_LOADED)
		dictionary_unref(g_queue_pop_tail(&dictionaries->loaded));
}

static Dictionary *find_held(Dictionaries *dictionaries, int64_t id, struct extent needed)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dictionaries->lock);
	g_autoptr(Dictionary) loaded = take_loaded(dictionaries, id);
	Dictionary *held[] = { dictionaries->current, dictionaries->apart, dictionaries->retired,
			       loaded };

	if (loaded)
		keep_loaded(dictionaries, loaded);
	for (size_t i = 0; i < G_N_ELEMENTS(held); i++)
		if (held[i] && held[i]->id == id && extent_covers(held[i]->extent, needed))
			return dictionary_ref(held[i]);
	return NULL;
}

Dictionary *dictionaries_get(Dictionaries *dictionaries, Connection *connection, int64_t id,
			     bool stacks, GError **error)
{
	Dictionary *dictionary = find_held(dictionaries, id, find_saved(connection, id).extent);

	if (dictionary)
		return dictionary;
	dictionary = load(connection, id, stacks, error);
	if (dictionary && stacks) {
		G_GNUC_UNUSED g_autoptr(GMutexLocker) locker =
			g_mutex_locker_new(&dictionaries->lock);

		keep_loaded(dictionaries, dictionary);
	}
	return dictionary;
}

static void delete_chunks(Dictionaries *dictionaries, Connection *connection, int64_t id)
{
	connection_run(connection, "DELETE FROM chunks WHERE dictionary = ?", VALUES(INTEGER(id)));
	dictionaries_close(dictionaries, id);
}

void dictionaries_delete(Dictionaries *dictionaries, Connection *connection, int64_t id)
{
	connection_run(connection, "DELETE FROM dictionaries WHERE id = ?", VALUES(INTEGER(id)));
	delete_chunks(dictionaries, connection, id);
}

void dictionaries_expire(Dictionaries *dictionaries, Connection *connection, int64_t oldest_ns)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "DELETE FROM dictionaries WHERE last_start < ? RETURNING id",
		VALUES(INTEGER(oldest_ns)));

	while (connection_next(connection, rows))
		delete_chunks(dictionaries, connection, rows_integer(rows, 0));
}

bool dictionaries_close(Dictionaries *dictionaries, int64_t id)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dictionaries->lock);
	bool is_current = dictionaries->current && dictionaries->current->id == id;

	if (is_current)
		retire(dictionaries, &dictionaries->current);
	if (dictionaries->apart && dictionaries->apart->id == id)
		retire(dictionaries, &dictionaries->apart);
	return is_current;
}

Dictionary *dictionaries_read(Connection *connection, int64_t id, GError **error)
{
	g_autoptr(GError) failure = NULL;
	Dictionary *dictionary = load(connection, id, true, &failure);

	if (!dictionary)
		g_propagate_error(error, g_steal_pointer(&failure));
	return dictionary;
}

/* Puts the entries within `extent` in the place of its chunks. False if it has no row. */
static bool rewrite(Connection *connection, int64_t id, struct extent extent, const GString *chunk)
{
	if (!connection_run(connection,
			    "UPDATE dictionaries SET functions = ?2, series = ?3, nodes = ?4,"
			    " sealed_functions = ?2, sealed_series = ?3, sealed_nodes = ?4"
			    " WHERE id = ?1",
			    VALUES(INTEGER(id), INTEGER(extent.functions), INTEGER(extent.series),
				   INTEGER(extent.nodes))))
		return false;
	connection_run(connection, "DELETE FROM chunks WHERE dictionary = ?", VALUES(INTEGER(id)));
	connection_run(connection, "INSERT INTO chunks (dictionary, sealed, body) VALUES (?, 1, ?)",
		       VALUES(INTEGER(id), PACKED(chunk)));
	return true;
}

static void forget(Dictionaries *dictionaries, int64_t id)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&dictionaries->lock);
	G_GNUC_UNUSED g_autoptr(Dictionary) loaded = take_loaded(dictionaries, id);

	if (dictionaries->retired && dictionaries->retired->id == id)
		g_clear_pointer(&dictionaries->retired, dictionary_unref);
}

bool dictionaries_replace(Dictionaries *dictionaries, Database *database, const Dictionary *copy,
			  bool is_used, GError **error)
{
	g_autoptr(GString) chunk = g_string_new(NULL);
	Connection *connection;

	if (is_used)
		dictionary_pack(copy, EXTENT_EMPTY, copy->extent, SEAL_LEVEL, chunk);
	connection = database_write(database);
	/* It may have expired since it was read. */
	if (!is_used || !rewrite(connection, copy->id, copy->extent, chunk))
		dictionaries_delete(dictionaries, connection, copy->id);
	if (!database_commit(database, error))
		return false;
	forget(dictionaries, copy->id);
	return true;
}

void dictionaries_resume(Dictionaries *dictionaries, Dictionary *copy)
{
	dictionary_build_index(copy);
	g_mutex_lock(&dictionaries->lock);
	if (dictionaries->current)
		retire(dictionaries, &dictionaries->current);
	dictionaries->current = dictionary_ref(copy);
	g_mutex_unlock(&dictionaries->lock);
}

/* Reads as far as the first damaged chunk, and returns whether that was all of it. */
static bool read_intact(Connection *connection, Dictionary *dictionary, struct extent *intact)
{
	struct extent saved = find_saved(connection, dictionary->id).extent;

	if (!unpack_chunks(connection, dictionary, true, intact)) {
		connection_forget_damage(connection);
		return false;
	}
	if (extent_equal(*intact, saved))
		return true;
	/*
	 * A chunk is missing, so any number may be wrong. A row that a repair made has no extent.
	 */
	if (saved.nodes)
		*intact = EXTENT_EMPTY;
	return false;
}

bool dictionaries_verify(Connection *connection, int64_t id, struct extent *intact)
{
	g_autoptr(Dictionary) dictionary = dictionary_new(id, 0);

	return read_intact(connection, dictionary, intact);
}

bool dictionaries_repair(Dictionaries *dictionaries, Connection *connection, int64_t id)
{
	g_autoptr(Dictionary) on_disk = dictionary_new(id, 0);
	g_autoptr(Dictionary) held = find_held(dictionaries, id, find_saved(connection, id).extent);
	g_autoptr(GString) chunk = g_string_new(NULL);
	struct extent extent;

	dictionaries->next_id = MAX(dictionaries->next_id, id + 1);
	if (read_intact(connection, on_disk, &extent))
		return false;
	if (held && !extent_covers(extent_held(dictionaries, held), extent))
		g_clear_pointer(&held, dictionary_unref);
	if (held)
		extent = extent_held(dictionaries, held);
	dictionary_pack(held ?: on_disk, EXTENT_EMPTY, extent, SEAL_LEVEL, chunk);
	return rewrite(connection, id, extent, chunk);
}
