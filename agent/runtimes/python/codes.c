#include "agent/runtimes/python/codes.h"

#include "agent/files/memory.h"
#include "agent/runtimes/python/names.h"
#include "agent/runtimes/python/objects.h"

/* About 8,000 functions. The least recently sampled goes, and BPF sends it again if need be. */
#define MAX_BYTES (4 * MIB)

/* Where to read what a note lacked. */
struct origin {
	struct python_code code;
	uint64_t globals, text_key;
};

struct entry {
	uint64_t key; /* first, so that an entry is its own key in the table */
	struct code code;
	struct origin *unread; /* NULL once there is nothing more to try */
	size_t bytes;
	GList link;
	char text[]; /* the name, the path and the line table */
};

struct Codes {
	Walkers *walkers;
	GHashTable *entries;
	GQueue by_use; /* the least recently used first */
	size_t bytes;
	uint32_t serial;
};

OBJECTS_INLINE bool read_target(void *memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address)
{
	return memory_read(*(pid_t *)memory, address, buffer, MIN(size, room));
}

Codes *codes_new(Walkers *walkers)
{
	Codes *codes = g_new(Codes, 1);

	*codes = (Codes){ walkers, g_hash_table_new(g_int64_hash, g_int64_equal) };
	return codes;
}

static void forget(Codes *codes, struct entry *entry)
{
	g_hash_table_remove(codes->entries, entry);
	g_queue_unlink(&codes->by_use, &entry->link);
	codes->bytes -= entry->bytes;
	g_free(entry->unread);
	g_free(entry);
}

void codes_free(Codes *codes)
{
	while (codes->by_use.head)
		forget(codes, codes->by_use.head->data);
	g_hash_table_unref(codes->entries);
	g_free(codes);
}

static struct entry *add_entry(Codes *codes, const struct python_note *note)
{
	g_autofree char *path = names_path(note), *name = names_qualified(note, path);
	size_t bytes = sizeof(struct entry) + strlen(name) + strlen(path) + 2 + note->lines_size;
	struct entry *entry = g_malloc(bytes);

	codes->serial += codes->serial == UINT32_MAX ? 2 : 1;
	*entry = (struct entry){ note->header.key, .bytes = bytes, .link.data = entry };

	char *path_copy = stpcpy(entry->text, name) + 1, *lines = stpcpy(path_copy, path) + 1;
	bool has_lines = note->is_whole || note->lines_size;

	memcpy(lines, note->lines, note->lines_size);
	entry->code = (struct code){ codes->serial,
				     note->code.first_line,
				     entry->text,
				     path_copy,
				     { has_lines ? (uint8_t *)lines : NULL, note->lines_size,
				       note->minor } };
	g_hash_table_add(codes->entries, entry);
	g_queue_push_tail_link(&codes->by_use, &entry->link);
	codes->bytes += bytes;
	return entry;
}

void codes_add(Codes *codes, const struct python_note *note, size_t size)
{
	/* Two keys can share a slot in BPF's table, and are then sent again and again. */
	if (size < sizeof(*note) || size - sizeof(*note) != note->lines_size ||
	    g_hash_table_contains(codes->entries, &note->header.key))
		return;
	while (codes->bytes > MAX_BYTES) {
		struct entry *oldest = codes->by_use.head->data;

		walkers_forget_note(codes->walkers, oldest->key);
		forget(codes, oldest);
	}
	struct entry *entry = add_entry(codes, note);
	struct origin origin = { note->code, note->globals, note->text_key };

	if (!note->is_whole)
		entry->unread = g_memdup2(&origin, sizeof(origin));
}

static bool is_still_there(const struct origin *origin, const struct python_target *target,
			   pid_t tid)
{
	const struct python_layout *layout = &target->layout;
	struct python_code code;
	struct block block = { 0 };

	return read_code(&tid, target, origin->code.address, &block, &code) &&
	       memcmp(&code, &origin->code, sizeof(code)) == 0 &&
	       (!origin->text_key ||
		origin->text_key == code_key(&code, hash_text(&tid, layout, code.name),
					     hash_text(&tid, layout, code.file)));
}

static struct entry *read_the_rest(Codes *codes, struct entry *entry,
				   const struct python_target *target, pid_t tid)
{
	g_autofree struct origin *origin = g_steal_pointer(&entry->unread);
	g_autofree struct python_note *note = g_malloc(sizeof(*note) + MAX_LINE_TABLE_BYTES);

	*note = (struct python_note){ .header.key = entry->key,
				      .code = origin->code,
				      .globals = origin->globals };
	read_note(&tid, &target->layout, note);
	if (!note->name.width || !is_still_there(origin, target, tid))
		return entry;
	forget(codes, entry);
	return add_entry(codes, note);
}

const struct code *codes_use(Codes *codes, uint64_t key, const struct python_target *target,
			     uint32_t tid)
{
	struct entry *entry = g_hash_table_lookup(codes->entries, &key);

	if (!entry)
		return NULL;
	if (entry->unread)
		entry = read_the_rest(codes, entry, target, (pid_t)tid);
	g_queue_unlink(&codes->by_use, &entry->link);
	g_queue_push_tail_link(&codes->by_use, &entry->link);
	return *entry->code.name ? &entry->code : NULL;
}

const struct code *codes_find(const Codes *codes, uint64_t key)
{
	const struct entry *entry = g_hash_table_lookup(codes->entries, &key);

	return entry ? &entry->code : NULL;
}
