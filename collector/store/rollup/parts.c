#include "collector/store/rollup/parts.h"

Selected selected_new(const RollupCache *cache, const struct store_query *query,
		      const GArray *sources)
{
	Selected selected = { cache, query, (const void *)sources->data, sources->len };

	tally_intern_init(&selected.ids, sizeof(uint64_t), sizeof(uint64_t));
	for (size_t i = 0; i < selected.n_sources; i++)
		tally_intern_add(&selected.ids, &selected.sources[i].id);
	return selected;
}

void selected_clear(Selected *selected)
{
	tally_intern_clear(&selected->ids);
}

Part *part_new(const Selected *selected, int64_t from_ns, int64_t to_ns, unsigned top_tier)
{
	Part *part = g_new(Part, 1);

	*part = (Part){ selected,
			from_ns,
			to_ns,
			top_tier,
			g_new0(bool, selected->n_sources + 1),
			g_new0(struct part_facts, selected->n_sources + 1) };
	return part;
}

static void add_facts(struct part_facts *facts, uint64_t stamp, u128 samples, u128 weight)
{
	facts->stamp += stamp;
	facts->samples = MIN(facts->samples + MAX(samples, weight != 0), UINT32_MAX);
}

Part *part_of_everything(const Selected *selected, unsigned top_tier)
{
	Part *part = part_new(selected, selected->query->from_ns, selected->query->to_ns, top_tier);

	for (size_t i = 0; i < selected->n_sources; i++) {
		const struct rollup_source *source = &selected->sources[i];

		part->has[i] = true;
		add_facts(&part->facts[i], source->stamp, source->samples, source->weight);
	}
	return part;
}

void part_free(Part *part)
{
	g_free(part->has);
	g_free(part->facts);
	g_free(part);
}

uint32_t part_find(const Part *part, uint64_t id)
{
	uint32_t index = tally_intern_find(&part->selected->ids, &id);

	return index != TALLY_ABSENT && part->has[index] ? index : TALLY_ABSENT;
}

static bool keeps_source(const void *part, uint64_t id)
{
	return part_find(part, id) != TALLY_ABSENT;
}

struct store_query part_query(const Part *part)
{
	struct store_query query = *part->selected->query;

	query.from_ns = part->from_ns;
	query.to_ns = part->to_ns;
	query.keeps_source = keeps_source;
	query.keeps_context = part;
	return query;
}

/* Parts of one length and the same sources, each of which starts where the last one ends. */
struct run {
	Part *const *parts;
	size_t n_parts;
};

static bool take_facts(void *context, const struct store_facts *row, GError **error)
{
	const struct run *run = context;
	const Part *first = run->parts[0];
	uint64_t at = (row->bucket_ns - first->from_ns) / (first->to_ns - first->from_ns);
	uint32_t index = part_find(first, row->source->id);

	if (row->primary && index != TALLY_ABSENT && at < run->n_parts)
		add_facts(&run->parts[at]->facts[index], manifest_stamp(&row->facts),
			  row->facts.sum[SUM_KEPT], row->facts.sum[SUM_KEPT_WEIGHT]);
	return true;
}

static bool read_run(struct run run, GError **error)
{
	const Part *first = run.parts[0];
	struct store_query query = part_query(first);

	query.to_ns = run.parts[run.n_parts - 1]->to_ns;
	query.step_ns = run.n_parts > 1 ? first->to_ns - first->from_ns : 0;
	for (size_t i = 0; i < run.n_parts; i++)
		memset(run.parts[i]->facts, 0, first->selected->n_sources * sizeof(*first->facts));
	return store_facts(first->selected->cache->store, &query, take_facts, &run, error);
}

bool part_read_facts(Part *part, GError **error)
{
	return read_run((struct run){ &part, 1 }, error);
}

uint64_t part_samples(const Part *part)
{
	uint64_t samples = 0;

	for (size_t i = 0; i < part->selected->n_sources; i++)
		samples += part->facts[i].samples;
	return samples;
}

Part *part_during(const Part *part, int64_t from_ns, int64_t to_ns, unsigned top_tier)
{
	Part *during = part_new(part->selected, from_ns, to_ns, top_tier);

	memcpy(during->has, part->has, part->selected->n_sources * sizeof(*part->has));
	return during;
}

Part *part_copy(const Part *part)
{
	Part *copy = part_during(part, part->from_ns, part->to_ns, part->top_tier);

	memcpy(copy->facts, part->facts, part->selected->n_sources * sizeof(*part->facts));
	return copy;
}

void part_move_source(Part *from, uint32_t index, Part *to)
{
	if (to) {
		to->has[index] = true;
		to->facts[index] = from->facts[index];
	}
	from->has[index] = false;
	from->facts[index] = (struct part_facts){ 0 };
}

static int compare_sources(const Part *a, const Part *b)
{
	return memcmp(a->has, b->has, a->selected->n_sources * sizeof(*a->has));
}

static int compare_parts(const void *left, const void *right)
{
	const Part *a = *(Part *const *)left, *b = *(Part *const *)right;

	return compare_sources(a, b) ?: (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

void parts_join(GPtrArray *parts)
{
	g_ptr_array_sort(parts, compare_parts);
	for (size_t next = parts->len; next-- > 1;) {
		Part *early = parts->pdata[next - 1];
		const Part *late = parts->pdata[next];

		if (early->to_ns != late->from_ns || compare_sources(early, late))
			continue;
		early->to_ns = late->to_ns;
		for (size_t i = 0; i < early->selected->n_sources; i++)
			add_facts(&early->facts[i], late->facts[i].stamp, late->facts[i].samples,
				  0);
		g_ptr_array_remove_index(parts, next);
	}
}

/* The bucket as its manifest says that it is. */
static Part *part_of_manifest(const Part *part, const Manifest *manifest)
{
	Part *bucket =
		part_during(part, manifest->start_ns, manifest_end_ns(manifest), manifest->tier);

	for (size_t i = 0; i < manifest->groups->len; i++) {
		const struct manifest_group *group = manifest->groups->pdata[i];
		const struct manifest_member *members = (const void *)group->members->data;

		if (!g_str_equal(group->event, part->selected->query->event))
			continue;
		for (size_t m = 0; m < group->members->len; m++) {
			uint32_t index = part_find(part, members[m].source);

			if (index != TALLY_ABSENT)
				bucket->facts[index] = (struct part_facts){ members[m].stamp, 1 };
		}
	}
	return bucket;
}

static bool add_up_to(const Part *part, const GPtrArray *gaps, const GPtrArray *buckets)
{
	for (size_t i = 0; i < part->selected->n_sources; i++) {
		uint64_t stamp = 0;

		for (size_t gap = 0; gap < gaps->len; gap++)
			stamp += ((Part *)gaps->pdata[gap])->facts[i].stamp;
		for (size_t bucket = 0; bucket < buckets->len; bucket++)
			stamp += ((Part *)buckets->pdata[bucket])->facts[i].stamp;
		if (stamp != part->facts[i].stamp)
			return false;
	}
	return true;
}

static bool read_buckets(const GPtrArray *buckets, GError **error)
{
	Part *const *parts = (Part **)buckets->pdata;

	for (size_t first = 0, end = 1; first < buckets->len; first = end++) {
		while (end < buckets->len && parts[end]->top_tier == parts[first]->top_tier &&
		       parts[end]->from_ns == parts[end - 1]->to_ns)
			end++;
		if (!read_run((struct run){ parts + first, end - first }, error))
			return false;
	}
	return true;
}

bool part_divide(const Part *part, const Found *found, GPtrArray *gaps, GPtrArray *buckets,
		 GError **error)
{
	for (size_t i = 0; i < found->gaps->len; i++) {
		const struct tally_range *gap = &g_array_index(found->gaps, struct tally_range, i);

		g_ptr_array_add(gaps, part_during(part, gap->from_ns, gap->to_ns, 0));
		if (!part_read_facts(gaps->pdata[i], error))
			return false;
	}
	for (size_t i = 0; i < found->manifests->len; i++)
		g_ptr_array_add(buckets, part_of_manifest(part, found->manifests->pdata[i]));
	/* If the stamps add up, no bucket has changed, and their facts need not be read again. */
	return add_up_to(part, gaps, buckets) || read_buckets(buckets, error);
}
