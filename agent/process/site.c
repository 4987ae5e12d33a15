#include "agent/process/site.h"

#define SET_BITS 13
#define WAYS 4
#define MAX_NAMES_BYTES MIB
#define OFFSET_BITS 34
#define FUNCTION_BITS 12

/* A new address is most often in a function that has been named before. */
struct function {
	uint64_t key; /* that of its start */
	uint32_t size, name;
};

struct Sites {
	Images *images;
	GHashTable *known_names; /* into `names` */
	size_t names_bytes;
	struct site sets[1 << SET_BITS][WAYS]; /* in each, the latest used tend to the front */
	struct function functions[1 << FUNCTION_BITS];
	char names[MAX_NAMES_BYTES];
};

Sites *sites_new(Images *images)
{
	Sites *sites = g_new0(Sites, 1);

	sites->images = images;
	sites->known_names = g_hash_table_new(g_str_hash, g_str_equal);
	sites->names_bytes = 1;
	return sites;
}

void sites_free(Sites *sites)
{
	g_hash_table_unref(sites->known_names);
	g_free(sites);
}

const char *sites_name(const Sites *sites, const struct site *site)
{
	return sites->names + site->name;
}

/* When the names fill up everything starts again, which costs less than knowing which are used. */
static uint32_t keep_name(Sites *sites, const char *name)
{
	char *kept = g_hash_table_lookup(sites->known_names, name);
	size_t size = strlen(name) + 1;

	if (kept)
		return kept - sites->names;
	if (sites->names_bytes + size > MAX_NAMES_BYTES) {
		memset(sites->sets, 0, sizeof(sites->sets));
		memset(sites->functions, 0, sizeof(sites->functions));
		g_hash_table_remove_all(sites->known_names);
		sites->names_bytes = 1;
	}
	kept = memcpy(sites->names + sites->names_bytes, name, size);
	sites->names_bytes += size;
	g_hash_table_add(sites->known_names, kept);
	return kept - sites->names;
}

static uint64_t offset_of(const struct mapping *mapping, struct code_point point)
{
	return point.address - mapping->start + mapping->file_offset;
}

uint64_t site_key(const struct mapping *mapping, struct code_point point)
{
	uint64_t file = mapping->binary->serial % ((1U << (61 - OFFSET_BITS)) - 1) + 1;
	uint64_t offset = MIN(offset_of(mapping, point), (1ULL << OFFSET_BITS) - 1);

	return (file << OFFSET_BITS | offset) << 1 | point.returned;
}

static size_t spread(uint64_t key, unsigned bits)
{
	return key * 0x9e3779b97f4a7c15 >> (64 - bits);
}

/* `site->into_function` comes in as measured from the start of the unwind entry. */
static void find_name(Sites *sites, const struct image *image, struct site *site)
{
	uint64_t start = site->address - site->into_function;
	uint64_t key = (site->key >> 1) - site->into_function;
	struct function *function = &sites->functions[spread(key, FUNCTION_BITS)];
	struct tally_symbol symbol;

	if (function->key == key && site->into_function < function->size) {
		site->name = function->name;
	} else if (names_find(image->names, site->address, start, &symbol) &&
		   images_is_intact(sites->images, image)) {
		site->name = keep_name(sites, symbol.name);
		site->into_function = (uint32_t)(site->address - symbol.start);
		if (symbol.start == start)
			*function = (struct function){ key, (uint32_t)symbol.size, site->name };
	}
}

static bool describe(Sites *sites, const struct mapping *mapping, uint32_t pid,
		     struct code_point point, struct site *site)
{
	const struct image *image = images_get(sites->images, mapping, pid);
	uint64_t offset = offset_of(mapping, point), start;

	if (!image || (offset + 1) >> OFFSET_BITS || !image_address(image, offset, &point.address))
		return false;
	site->address = point.address;
	site->rule = rules_find(image->rules, point, &start);
	site->into_function = (uint32_t)(point.address - start);
	find_name(sites, image, site);
	return true;
}

struct site *sites_get(Sites *sites, const struct mapping *mapping, uint32_t pid,
		       struct code_point point)
{
	struct site found = { .key = site_key(mapping, point) };
	struct site *set = sites->sets[spread(found.key, SET_BITS)];
	size_t way = 0;

	while (way < WAYS && set[way].key != found.key)
		way++;
	if (way == 0)
		return set;
	if (way < WAYS)
		found = set[way];
	else if (!describe(sites, mapping, pid, point, &found))
		return NULL;
	memmove(set + 1, set, MIN(way, WAYS - 1) * sizeof(*set));
	set[0] = found;
	return set;
}
