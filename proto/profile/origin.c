#include "tally/profile/origin.h"

#include <xxhash.h>

void tally_origin_clear(TallyOrigin *origin)
{
	for (size_t i = 0; i < origin->n_labels; i++)
		g_free(origin->label_names[i]);
}

bool tally_origin_add_label(TallyOrigin *origin, const char *text, GError **error)
{
	const char *equals = strchr(text, '=');
	g_autofree char *name = equals ? g_strndup(text, equals - text) : NULL;
	Tally__Label *label = &origin->labels[origin->n_labels];

	if (!equals)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the label '%s' has no value\n  write it as NAME=VALUE", text);
	if (origin->n_labels == TALLY_MAX_LABELS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "an import may have at most %d labels", TALLY_MAX_LABELS);
	/* The labels of a push were made valid, and fewer names are reserved there. */
	if (!origin->sequence && !tally_label_check(name, equals + 1, error))
		return false;
	if (g_strv_contains((const char *const *)origin->label_names, name))
		return tally_fail(error, TALLY_ERROR_INVALID, "the label '%s' is given twice",
				  name);
	tally__label__init(label);
	label->name = tally_bytes(name);
	label->value = tally_bytes(equals + 1);
	origin->label_names[origin->n_labels] = g_steal_pointer(&name);
	origin->label_list[origin->n_labels++] = label;
	return true;
}

GBytes *tally_origin_pack(TallyOrigin *origin, const TallyImport *import, TallyBuilder *builder,
			  bool last)
{
	Tally__Batch *batch = tally_builder_finish(builder);
	XXH128_canonical_t agent_id;

	XXH128_canonicalFromHash(&agent_id, XXH3_128bits(origin->host, strlen(origin->host)));
	batch->version = TALLY_WIRE_VERSION;
	batch->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, agent_id.digest };
	batch->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, origin->run_id };
	batch->window = ++origin->n_batches;
	batch->sequence = origin->sequence + batch->window;
	batch->host = tally_bytes(origin->host);
	batch->capture = tally_bytes(origin->capture);
	batch->imported = true;
	batch->pushed = origin->sequence;
	batch->labels = origin->label_list;
	batch->n_labels = origin->n_labels;
	batch->start_unix_ns = origin->start_unix_ns;
	if (batch->window == 1)
		batch->duration_ns = batch->pushed ? origin->duration_ns : import->duration_ns;
	batch->last = last && !batch->pushed;
	return tally_batch_pack(batch);
}
