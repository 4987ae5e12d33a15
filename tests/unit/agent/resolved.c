#include "tests/unit/agent/resolved.h"

struct record resolved_sample(uint32_t pid, uint64_t ip)
{
	return (struct record){ .type = PERF_RECORD_SAMPLE,
				.misc = PERF_RECORD_MISC_USER,
				.pid = pid,
				.tid = pid,
				.time_ns = g_get_monotonic_time() * NS_PER_US,
				.sample.ip = ip };
}

static TallyBatch *send_through_wire(TallyBuilder *builder)
{
	static uint8_t id[TALLY_ID_BYTES];
	Tally__Batch *message = tally_builder_finish(builder);
	g_autoptr(GError) error = NULL;

	message->agent_id = message->run_id = (ProtobufCBinaryData){ sizeof(id), id };
	message->host = message->capture = tally_bytes("test");
	message->sequence = message->window = message->duration_ns = 1;
	message->start_unix_ns = g_get_real_time() * NS_PER_US;

	g_autoptr(GBytes) packed = tally_batch_pack(message);
	TallyBatch *batch = tally_batch_decode(packed, &error);

	g_assert_no_error(error);
	return batch;
}

Resolved resolve(Resolver *resolver, const struct record *sample)
{
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	struct tally_sample row = { .cpu = -1, .count = 1, .weight = 1 };
	GString *text = g_string_new(NULL);

	tally_builder_add_reading(builder, "event")->flags =
		TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED);
	tally_builder_declare_labels(builder, (const char *[]){ NULL });
	row.label_set = tally_builder_add_label_set(builder, NULL);
	row.node = resolver_stack(resolver, sample, builder, &row.ending);
	tally_builder_add_sample(builder, 0, &row);

	g_autoptr(TallyBatch) batch = send_through_wire(builder);
	Resolved resolved = { .ending = row.ending };

	for (uint32_t node = batch->samples->rows->node; node; node = batch->nodes[node].parent) {
		const struct tally_location *location =
			&batch->locations[batch->nodes[node].location];
		const struct tally_function *function = &batch->functions[location->function];
		g_autofree char *place = g_strdup_printf("%s+%" G_GINT64_MODIFIER "x",
							 function->file, location->address);

		g_string_prepend(text, resolved.depth ? ";" : "");
		g_string_prepend(text, function->name[0] ? function->name : place);
		resolved.addresses[resolved.depth++] = location->address;
	}
	resolved.text = g_string_free(text, false);
	return resolved;
}

void resolved_clear(Resolved *resolved)
{
	g_free(resolved->text);
}
