#include "tests/support/sample_batch.h"

#include "tally/wire/builder.h"

GBytes *sample_batch_frame(uint64_t sequence, unsigned stacks)
{
	static uint8_t id[TALLY_ID_BYTES] = { 1 };
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	g_autoptr(GRand) random = g_rand_new_with_seed(sequence);
	Tally__Reading *reading = tally_builder_add_reading(builder, "page-faults");

	tally_builder_declare_labels(builder, (const char *const[]){ "comm", NULL });

	uint32_t label_set = tally_builder_add_label_set(builder, (const char *const[]){ "app" });

	reading->flags = TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED);
	reading->count = reading->estimate = (uint64_t)stacks * SAMPLE_BATCH_PERIOD;
	reading->enabled_ns = reading->running_ns = NS_PER_S;
	for (unsigned i = 0; i < stacks; i++) {
		g_autofree char *name =
			g_strdup_printf("f%08x%08x", g_rand_int(random), g_rand_int(random));
		const struct tally_function function = { TALLY_FILE(NONE), "", "", 0, name };
		uint32_t location = tally_builder_add_location(builder, 0, &function, 0);
		const struct tally_sample sample = {
			.node = tally_builder_add_stack(builder, &location, 1),
			.label_set = label_set,
			.count = 1,
			.weight = SAMPLE_BATCH_PERIOD,
		};

		tally_builder_add_sample(builder, 0, &sample);
	}

	Tally__Batch *batch = tally_builder_finish(builder);
	batch->version = TALLY_WIRE_VERSION;
	batch->agent_id = batch->run_id = (ProtobufCBinaryData){ sizeof(id), id };
	batch->host = tally_bytes("host");
	batch->capture = tally_bytes("default");
	batch->sequence = batch->window = sequence;
	batch->start_unix_ns = (1800000000 + (int64_t)sequence) * NS_PER_S;
	batch->duration_ns = NS_PER_S;

	g_autoptr(GBytes) packed = tally_batch_pack(batch);
	return tally_upload_encode(packed);
}
