#include "collector/store/sqlite/shelf.h"

#define MAX_TEXT_BYTES (96 * MIB)
#define LIVES_PER_RETENTION 3
#define SIZE_SHARE 8 /* a dictionary takes at most about this part of --max-size */
#define BYTES_PER_NODE 3
/* The small chunks of single commits are repacked as one when they add up to this. */
#define SEAL_BYTES (128 * KIB)
#define SEAL_LEVEL 7

struct Shelf {
	const struct store_options *options;
	GMutex lock;
	int64_t next_id;
	Dictionary *current; /* NULL until one is needed */
	Dictionary *apart;   /* the same, for agents that take far more than their share */
	Dictionary *retired; /* the one before, which may have more than the file has yet */
	Dictionary *loaded;  /* the last that a query had to read from the file */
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

static struct saved find_saved(Link *link, int64_t id)
{
	g_autoptr(Rows) rows = link_select(
		link,
		"SELECT created, functions, series, nodes, sealed_functions, sealed_series,"
		" sealed_nodes FROM dictionaries WHERE id = ?",
		VALUES(INTEGER(id)));

	if (!link_next(link, rows))
		return (struct saved){ 0, EXTENT_EMPTY, EXTENT_EMPTY };
	return (struct saved){ rows_integer(rows, 0), extent_at(rows, 1), extent_at(rows, 4) };
}

static Dictionary *load(Link *link, int64_t id, bool stacks, GError **error)
{
	struct saved saved = find_saved(link, id);
	g_autoptr(Dictionary) dictionary = dictionary_new(id, saved.created_ns);
	g_autoptr(Rows) rows = link_select(
		link, "SELECT body FROM chunks WHERE dictionary = ? ORDER BY sealed DESC, id",
		VALUES(INTEGER(id)));

	while (link_next(link, rows))
		if (!dictionary_unpack(dictionary, rows_blob(rows, 0), stacks, error))
			return NULL;
	if (!link_check(link, error))
		return NULL;
	if (stacks && memcmp(&dictionary->extent, &saved.extent, sizeof(saved.extent)) != 0) {
		unpack_fail(error, "dictionary");
		return NULL;
	}
	return g_steal_pointer(&dictionary);
}

Shelf *shelf_open(Link *link, const struct store_options *options, GError **error)
{
	int64_t last_id = link_integer(link, "SELECT max(id) FROM dictionaries", NULL, 0);
	Dictionary *current = last_id ? load(link, last_id, true, error) : NULL;
	Shelf *shelf;

	if (last_id ? !current : !link_check(link, error))
		return NULL;
	if (current)
		dictionary_build_index(current);
	shelf = g_new(Shelf, 1);
	*shelf = (Shelf){ options, .next_id = last_id + 1, .current = current };
	g_mutex_init(&shelf->lock);
	return shelf;
}

void shelf_free(Shelf *shelf)
{
	g_clear_pointer(&shelf->current, dictionary_unref);
	g_clear_pointer(&shelf->apart, dictionary_unref);
	g_clear_pointer(&shelf->retired, dictionary_unref);
	g_clear_pointer(&shelf->loaded, dictionary_unref);
	g_mutex_clear(&shelf->lock);
	g_free(shelf);
}

static bool is_worn(const Shelf *shelf, const Dictionary *dictionary, int64_t now_ns)
{
	uint64_t bytes = dictionary->text_bytes / 4 + dictionary->extent.nodes * BYTES_PER_NODE;

	return dictionary->text_bytes > MAX_TEXT_BYTES ||
	       (shelf->options->max_bytes && bytes > shelf->options->max_bytes / SIZE_SHARE) ||
	       ABS(now_ns - dictionary->created_ns) >
		       shelf->options->retention_ns / LIVES_PER_RETENTION;
}

static void retire(Shelf *shelf, Dictionary **in_use)
{
	dictionary_drop_index(*in_use);
	g_clear_pointer(&shelf->retired, dictionary_unref);
	shelf->retired = g_steal_pointer(in_use);
}

Dictionary *shelf_add(Shelf *shelf, const Digest *digest, bool apart, int64_t now_ns,
		      const struct numbered *numbered)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shelf->lock);
	Dictionary **in_use = apart ? &shelf->apart : &shelf->current;

	if (*in_use && (!dictionary_has_room(*in_use, digest) || is_worn(shelf, *in_use, now_ns)))
		retire(shelf, in_use);
	if (!*in_use) {
		*in_use = dictionary_new(shelf->next_id++, now_ns);
		dictionary_build_index(*in_use);
	}
	dictionary_add(*in_use, digest, numbered);
	return dictionary_ref(*in_use);
}

static struct extent extent_held(Shelf *shelf, const Dictionary *dictionary)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shelf->lock);

	return dictionary->extent;
}

struct extent shelf_extent(Shelf *shelf, Link *link, const Dictionary *dictionary)
{
	struct extent saved = find_saved(link, dictionary->id).extent;
	struct extent held = extent_held(shelf, dictionary);

	return extent_covers(held, saved) ? saved : held;
}

/* Roughly what the entries between two extents take when packed. */
static size_t packed_bytes(struct extent from, struct extent to)
{
	return (size_t)(to.functions - from.functions + to.series - from.series) * 32 +
	       (size_t)(to.nodes - from.nodes) * BYTES_PER_NODE;
}

static void save_chunk(Link *link, const Dictionary *dictionary, struct saved *saved,
		       struct extent extent)
{
	bool seal = packed_bytes(saved->sealed, extent) >= SEAL_BYTES;
	g_autoptr(GString) chunk = g_string_new(NULL);

	dictionary_pack(dictionary, seal ? saved->sealed : saved->extent, extent,
			seal ? SEAL_LEVEL : 1, chunk);
	if (seal) {
		link_run(link, "DELETE FROM chunks WHERE dictionary = ? AND sealed = 0",
			 VALUES(INTEGER(dictionary->id)));
		saved->sealed = extent;
	}
	link_run(link, "INSERT INTO chunks (dictionary, sealed, body) VALUES (?, ?, ?)",
		 VALUES(INTEGER(dictionary->id), INTEGER(seal), PACKED(chunk)));
}

void shelf_save(Shelf *shelf, Link *link, Dictionary *dictionary, int64_t start_ns)
{
	struct extent extent = extent_held(shelf, dictionary);
	struct saved saved = find_saved(link, dictionary->id);

	if (!link->failure && !extent_covers(saved.extent, extent))
		save_chunk(link, dictionary, &saved, extent);
	link_run(link,
		 "INSERT INTO dictionaries VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
		 " ON CONFLICT DO UPDATE SET first_start = min(first_start, ?3),"
		 " last_start = max(last_start, ?3), functions = ?4, series = ?5, nodes = ?6,"
		 " sealed_functions = ?7, sealed_series = ?8, sealed_nodes = ?9",
		 VALUES(INTEGER(dictionary->id), INTEGER(dictionary->created_ns), INTEGER(start_ns),
			INTEGER(extent.functions), INTEGER(extent.series), INTEGER(extent.nodes),
			INTEGER(saved.sealed.functions), INTEGER(saved.sealed.series),
			INTEGER(saved.sealed.nodes)));
}

static Dictionary *find_held(Shelf *shelf, int64_t id, struct extent needed)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shelf->lock);
	Dictionary *held[] = { shelf->current, shelf->apart, shelf->retired, shelf->loaded };

	for (size_t i = 0; i < G_N_ELEMENTS(held); i++)
		if (held[i] && held[i]->id == id && extent_covers(held[i]->extent, needed))
			return dictionary_ref(held[i]);
	return NULL;
}

Dictionary *shelf_get(Shelf *shelf, Link *link, int64_t id, bool stacks, GError **error)
{
	Dictionary *dictionary = find_held(shelf, id, find_saved(link, id).extent);

	if (dictionary)
		return dictionary;
	dictionary = load(link, id, stacks, error);
	if (dictionary && stacks) {
		G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shelf->lock);

		g_clear_pointer(&shelf->loaded, dictionary_unref);
		shelf->loaded = dictionary_ref(dictionary);
	}
	return dictionary;
}

static void delete_chunks(Shelf *shelf, Link *link, int64_t id)
{
	link_run(link, "DELETE FROM chunks WHERE dictionary = ?", VALUES(INTEGER(id)));
	g_mutex_lock(&shelf->lock);
	if (shelf->current && shelf->current->id == id)
		retire(shelf, &shelf->current);
	if (shelf->apart && shelf->apart->id == id)
		retire(shelf, &shelf->apart);
	g_mutex_unlock(&shelf->lock);
}

void shelf_delete(Shelf *shelf, Link *link, int64_t id)
{
	link_run(link, "DELETE FROM dictionaries WHERE id = ?", VALUES(INTEGER(id)));
	delete_chunks(shelf, link, id);
}

void shelf_expire(Shelf *shelf, Link *link, int64_t oldest_ns)
{
	g_autoptr(Rows) rows =
		link_select(link, "DELETE FROM dictionaries WHERE last_start < ? RETURNING id",
			    VALUES(INTEGER(oldest_ns)));

	while (link_next(link, rows))
		delete_chunks(shelf, link, rows_integer(rows, 0));
}
