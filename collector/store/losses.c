#include "collector/store/losses.h"

#include "collector/store/damage.h"
#include "tally/base/varint.h"

GBytes *loss_pack(const struct loss *loss)
{
	GString *out = g_string_new(NULL);

	tally_varint_append(out, loss->from_ns);
	tally_varint_append(out, loss->before_ns);
	tally_varint_append(out, loss->raw_before_ns);
	return g_string_free_to_bytes(out);
}

struct loss loss_unpack(struct cursor bytes)
{
	struct loss loss;

	loss.from_ns = cursor_varint(&bytes);
	loss.before_ns = cursor_varint(&bytes);
	loss.raw_before_ns = cursor_varint(&bytes);
	return loss;
}

void loss_extend(struct loss *loss, int64_t from_ns, int64_t before_ns)
{
	loss->from_ns = loss->before_ns ? MIN(loss->from_ns, from_ns) : from_ns;
	loss->before_ns = MAX(loss->before_ns, before_ns);
	loss->raw_before_ns = MAX(loss->raw_before_ns, before_ns);
}

struct search {
	int64_t from_ns, to_ns;
	GHashTable *by_agent; /* the losses that reach into the range */
	struct loss *found;
};

static void count_loss(struct search *search, const struct loss *loss, int64_t from_ns,
		       int64_t to_ns)
{
	struct loss *found = search->found;

	if (MAX(from_ns, loss->from_ns) < MIN(to_ns, loss->before_ns))
		found->before_ns = MAX(found->before_ns, loss->before_ns);
	if (from_ns < MIN(to_ns, loss->raw_before_ns))
		found->raw_before_ns = MAX(found->raw_before_ns, loss->raw_before_ns);
}

static bool take_document(void *context, const struct store_document *document, GError **error)
{
	struct search *search = context;
	struct loss loss = loss_unpack(cursor_over(g_bytes_get_data(document->body, NULL),
						   g_bytes_get_size(document->body)));

	/* A loss of all takes the sources with it, so any selection may have had data there. */
	if (g_str_equal(document->key, LOSS_OF_ALL))
		count_loss(search, &(struct loss){ loss.from_ns, loss.before_ns }, search->from_ns,
			   search->to_ns);
	else if (loss.raw_before_ns > search->from_ns)
		g_hash_table_insert(search->by_agent, g_strdup(document->key),
				    g_memdup2(&loss, sizeof(loss)));
	return true;
}

static bool take_span(void *context, const struct store_span *span, GError **error)
{
	struct search *search = context;
	const struct loss *loss = g_hash_table_lookup(search->by_agent, span->source->agent);

	if (loss)
		count_loss(search, loss, MAX(search->from_ns, span->first_start_ns),
			   MIN(search->to_ns, span->last_end_ns));
	return true;
}

bool losses_find(Store *store, const struct store_query *query, int64_t since_ns,
		 struct loss *found, GError **error)
{
	g_autoptr(GHashTable) by_agent =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct search search = { MAX(query->from_ns, since_ns), query->to_ns, by_agent, found };
	GError *failure = NULL;

	*found = (struct loss){ 0 };
	if (store_documents(store, LOSS_KIND, NULL, take_document, &search, &failure) &&
	    g_hash_table_size(by_agent))
		store_spans(store, query, take_span, &search, &failure);
	if (!failure || damage_skip(query, &failure))
		return true;
	g_propagate_error(error, failure);
	return false;
}
