#include "agent/stacks/address_cache.h"

#define SET_BITS 13
#define WAYS 4
#define MAX_NAMES_BYTES MIB
#define FUNCTION_BITS 14

enum call { CALL_UNKNOWN, AFTER_CALL, NOT_AFTER_CALL };

/* A new address is most often in a function that has been named before. */
struct function {
	uint64_t key; /* that of its start */
	uint32_t size, name;
};

struct AddressCache {
	Indexes *indexes;
	GHashTable *known_names; /* into `names` */
	size_t names_bytes;
	GoLines *go_lines;			       /* NULL until there is a Go program */
	struct address_info sets[1 << SET_BITS][WAYS]; /* in each, the latest used come first */
	struct function functions[1 << FUNCTION_BITS];
	char names[MAX_NAMES_BYTES];
};

AddressCache *address_cache_new(Binaries *binaries)
{
	AddressCache *cache = g_new0(AddressCache, 1);

	cache->indexes = indexes_new(binaries);
	cache->known_names = g_hash_table_new(g_str_hash, g_str_equal);
	cache->names_bytes = 1;
	return cache;
}

void address_cache_free(AddressCache *cache)
{
	indexes_free(cache->indexes);
	g_hash_table_unref(cache->known_names);
	g_clear_pointer(&cache->go_lines, go_lines_free);
	g_free(cache);
}

static void clear(AddressCache *cache)
{
	memset(cache->sets, 0, sizeof(cache->sets));
	memset(cache->functions, 0, sizeof(cache->functions));
	g_hash_table_remove_all(cache->known_names);
	g_clear_pointer(&cache->go_lines, go_lines_free);
	cache->names_bytes = 1;
}

void address_cache_release(AddressCache *cache)
{
	indexes_release(cache->indexes);
}

void address_cache_trim(AddressCache *cache)
{
	if (indexes_trim(cache->indexes))
		clear(cache);
}

const char *address_cache_name(const AddressCache *cache, const struct address_info *info)
{
	return cache->names + info->name;
}

const struct go_line *address_cache_line(const AddressCache *cache, uint32_t id)
{
	return id ? go_lines_get(cache->go_lines, id) : NULL;
}

/* When the names fill up everything starts again, which costs less than knowing which are used. */
static uint32_t keep_name(AddressCache *cache, const char *name)
{
	char *kept = g_hash_table_lookup(cache->known_names, name);
	size_t size = strlen(name) + 1;

	if (kept)
		return kept - cache->names;
	if (cache->names_bytes + size > MAX_NAMES_BYTES)
		clear(cache);
	kept = memcpy(cache->names + cache->names_bytes, name, size);
	cache->names_bytes += size;
	g_hash_table_add(cache->known_names, kept);
	return kept - cache->names;
}

static size_t spread(uint64_t key, unsigned bits)
{
	return key * 0x9e3779b97f4a7c15 >> (64 - bits);
}

/* `start` is that of the address's unwind entry. False if what was read cannot be believed. */
static bool find_name(AddressCache *cache, struct index *index, uint64_t start,
		      struct address_info *info)
{
	uint64_t key = (info->key >> 1) - (info->address - start);
	struct function *function = &cache->functions[spread(key, FUNCTION_BITS)];
	bool known = function->key == key && info->address - start < function->size;
	struct tally_symbol symbol;
	bool found = !known && names_find(index->names, info->address, start, &symbol);

	if (!indexes_confirm_reads(cache->indexes, index) ||
	    (found && !indexes_verify(cache->indexes, index)))
		return false;
	info->into_function = (uint32_t)(info->address - (found ? symbol.start : start));
	info->name = found ? keep_name(cache, symbol.name) : known ? function->name : 0;
	if (found && symbol.start == start)
		*function = (struct function){ key, (uint32_t)symbol.size, info->name };
	return true;
}

/* After its name, whose keeping may clear the cache. */
static bool find_go_line(AddressCache *cache, struct index *index, struct address_info *info)
{
	cache->go_lines = cache->go_lines ?: go_lines_new();
	info->go_line = go_lines_read(cache->go_lines, index->go, info->address);
	return indexes_confirm_reads(cache->indexes, index);
}

static bool look_up(AddressCache *cache, const struct code_location *code,
		    struct address_info *info)
{
	struct index *index = indexes_get(cache->indexes, code->mapping, code->pid);
	uint64_t offset = address_file_offset(code), start;

	if (!index || (offset + 1) >> ADDRESS_OFFSET_BITS ||
	    !index_address(index, offset, &info->address))
		return false;
	if (cache->go_lines && go_lines_are_full(cache->go_lines))
		clear(cache);
	info->rule = rules_find(index->rules,
				(struct code_point){ info->address, code->point.returned }, &start);
	return find_name(cache, index, start, info) &&
	       (!index->go || find_go_line(cache, index, info));
}

struct address_info *address_cache_get(AddressCache *cache, const struct code_location *code)
{
	if (!code->mapping || !code->mapping->binary)
		return NULL;
	struct address_info found = { .key = address_key(code) };
	struct address_info *set = cache->sets[spread(found.key, SET_BITS)];
	size_t way = 0;

	while (way < WAYS && set[way].key != found.key)
		way++;
	if (way == 0)
		return set;
	if (way < WAYS)
		found = set[way];
	else if (!look_up(cache, code, &found))
		return NULL;
	memmove(set + 1, set, MIN(way, WAYS - 1) * sizeof(*set));
	set[0] = found;
	return set;
}

bool address_cache_unwind_entry(AddressCache *cache, const struct code_location *code,
				struct cfi_entry *entry, uint64_t *address)
{
	const struct address_info *info = address_cache_get(cache, code);
	struct index *index = info ? indexes_get(cache->indexes, code->mapping, code->pid) : NULL;

	if (!index)
		return false;
	*address = info->address;
	bool found = rules_find_entry(index->rules, info->address, entry);

	return indexes_confirm_reads(cache->indexes, index) && found;
}

bool address_cache_follows_call(AddressCache *cache, const struct code_location *code)
{
	struct address_info *info = address_cache_get(cache, code);
	struct index *index = info && info->call == CALL_UNKNOWN
				      ? indexes_get(cache->indexes, code->mapping, code->pid)
				      : NULL;

	if (index) {
		bool follows = rules_follows_call(index->rules, info->address + 1);

		if (!indexes_confirm_reads(cache->indexes, index))
			return false;
		info->call = follows ? AFTER_CALL : NOT_AFTER_CALL;
	}
	return !info || info->call != NOT_AFTER_CALL;
}
