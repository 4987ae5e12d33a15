#include "collector/store/rollup/blobs.h"

#include "tally/base/intern.h"

struct wanted {
	int64_t start_ns; /* the key, with the next two */
	uint32_t tier, slot;
	uint64_t checksum;
	GBytes *body;
};

struct Blobs {
	struct tally_intern wanted;
	const struct store_query *query;
	size_t bytes;
};

Blobs *blobs_new(void)
{
	Blobs *blobs = g_new0(Blobs, 1);

	tally_intern_init(&blobs->wanted, offsetof(struct wanted, checksum), sizeof(struct wanted));
	return blobs;
}

static struct wanted *wanted_at(const Blobs *blobs, uint32_t index)
{
	return index == TALLY_ABSENT ? NULL : tally_intern_row(&blobs->wanted, index);
}

void blobs_free(Blobs *blobs)
{
	for (uint32_t i = 0; i < blobs->wanted.n_rows; i++)
		g_clear_pointer(&wanted_at(blobs, i)->body, g_bytes_unref);
	tally_intern_clear(&blobs->wanted);
	g_free(blobs);
}

void blobs_want(Blobs *blobs, const Manifest *manifest, struct manifest_blob blob)
{
	struct wanted key = { manifest->start_ns, manifest->tier, blob.slot };

	wanted_at(blobs, tally_intern_add(&blobs->wanted, &key))->checksum = blob.checksum;
}

size_t blobs_count(const Blobs *blobs)
{
	return blobs->wanted.n_rows;
}

static bool take(void *context, const struct store_rollup *stored, GError **error)
{
	Blobs *blobs = context;
	struct wanted key = { stored->start_ns, stored->tier, stored->slot };
	struct wanted *wanted = wanted_at(blobs, tally_intern_find(&blobs->wanted, &key));

	if (!wanted || wanted->body ||
	    manifest_checksum(stored->body, stored->size) != wanted->checksum)
		return true;
	wanted->body = g_bytes_new(stored->body, stored->size);
	blobs->bytes += stored->size;
	return store_query_check(blobs->query, blobs->bytes, error);
}

bool blobs_fetch(Blobs *blobs, Store *store, const struct store_query *query, GError **error)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct store_rollup_range));

	for (uint32_t i = 0; i < blobs->wanted.n_rows; i++) {
		const struct wanted *wanted = wanted_at(blobs, i);
		struct store_rollup_range range = { wanted->tier, wanted->start_ns,
						    wanted->start_ns + 1, wanted->slot };

		g_array_append_val(ranges, range);
	}
	blobs->query = query;
	return manifest_read_slots(store, query, ranges, take, blobs, error);
}

GBytes *blobs_get(const Blobs *blobs, const Manifest *manifest, struct manifest_blob blob)
{
	struct wanted key = { manifest->start_ns, manifest->tier, blob.slot };

	return wanted_at(blobs, tally_intern_find(&blobs->wanted, &key))->body;
}
