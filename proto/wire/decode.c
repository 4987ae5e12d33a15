/* From foreign bytes to a batch that can be trusted: each table is checked as it is spelled out. */
#include <math.h>

#include "tally/base/arena.h"
#include "tally/wire/batch.h"

#define MAX_DECODED_BYTES (512 * MIB)
#define MAX_EXPANSION 40
#define MAX_WINDOW_NS (NS_PER_S * 3600 * 24 * 366)
#define MAX_SEQUENCE (UINT64_C(1) << 48)

#define refuse(error, ...) tally_fail(error, TALLY_ERROR_INVALID, __VA_ARGS__)

static bool check_text(ProtobufCBinaryData text, size_t max_bytes, const char *what, GError **error)
{
	if (text.len > max_bytes)
		return refuse(error, "%s is longer than %zu bytes", what, max_bytes);
	if (text.len && memchr(text.data, 0, text.len))
		return refuse(error, "%s holds a NUL byte", what);
	return true;
}

static bool check_name(ProtobufCBinaryData text, const char *what, GError **error)
{
	return check_text(text, TALLY_MAX_LABEL_BYTES, what, error);
}

static bool check_labels(const Tally__Batch *message, GError **error)
{
	if (message->n_labels > TALLY_MAX_LABELS)
		return refuse(error, "it has more than %d labels", TALLY_MAX_LABELS);
	for (size_t i = 0; i < message->n_labels; i++) {
		const Tally__Label *label = message->labels[i];
		const char *name = tally_str(label->name);

		if (!check_name(label->name, "a label's name", error) ||
		    !check_name(label->value, "a label's value", error) ||
		    !tally_label_check(name, tally_str(label->value), error))
			return false;
		for (size_t j = 0; j < i; j++)
			if (g_str_equal(name, tally_str(message->labels[j]->name)))
				return refuse(error, "it has the label '%s' twice", name);
	}
	return true;
}

static bool check_state(const Tally__HostState *state, GError **error)
{
	if (!state)
		return true;
	if (state->cpus > TALLY_MAX_CPUS)
		return refuse(error, "its host has more than %d CPUs", TALLY_MAX_CPUS);
	return check_name(state->agent_version, "the agent's version", error) &&
	       check_name(state->kernel, "the kernel's version", error) &&
	       check_name(state->arch, "the architecture", error);
}

static bool check_identity(const Tally__Batch *message, GError **error)
{
	if (message->version != TALLY_WIRE_VERSION)
		return tally_fail(error,
				  message->version ? TALLY_ERROR_UNSUPPORTED : TALLY_ERROR_INVALID,
				  "it has format version %u, and this program reads version %d%s",
				  message->version, TALLY_WIRE_VERSION,
				  message->version ? "\n  upgrade this program" : "");
	if (message->agent_id.len != TALLY_ID_BYTES || message->run_id.len != TALLY_ID_BYTES)
		return refuse(error, "its agent_id and run_id must have %d bytes", TALLY_ID_BYTES);
	if (message->sequence - 1 >= MAX_SEQUENCE || message->window - 1 >= MAX_SEQUENCE)
		return refuse(error, "its sequence and window must be from 1 to 2^48");
	if (message->start_unix_ns <= 0 || message->start_unix_ns > TALLY_MAX_UNIX_NS)
		return refuse(error, "it does not start between 1970 and 2200");
	if (message->duration_ns > MAX_WINDOW_NS)
		return refuse(error, "its window is longer than a year");
	if (!message->host.len)
		return refuse(error, "it names no host");
	return check_name(message->host, "the host's name", error) &&
	       check_name(message->boot_id, "the boot id", error) &&
	       check_name(message->capture, "the capture's name", error) &&
	       tally_capture_name_check(tally_str(message->capture), error) &&
	       check_labels(message, error) && check_state(message->state, error);
}

static bool check_strings_and_files(const Tally__Batch *message, GError **error)
{
	if (message->n_strings && message->strings[0].len)
		return refuse(error, "its first string is not empty");
	for (size_t i = 0; i < message->n_strings; i++)
		if (!check_text(message->strings[i], TALLY_MAX_STRING_BYTES, "a string", error))
			return false;
	for (size_t i = 0; i < message->n_files; i++) {
		const Tally__File *file = message->files[i];
		const char *id = tally_str(file->build_id);

		if ((unsigned)file->kind > TALLY_FILE(JIT))
			return refuse(error, "a file is of unknown kind %u", (unsigned)file->kind);
		if (!check_name(file->name, "a file's name", error) ||
		    !check_text(file->build_id, TALLY_MAX_BUILD_ID_DIGITS, "a build ID", error))
			return false;
		id += *id == 'x';
		if (id[strspn(id, "0123456789abcdef")])
			return refuse(error, "a build ID is not in lower-case hex");
	}
	return true;
}

/* Index 0 is the empty string even where there is no table. NULL if out of range. */
static const char *string_at(const Tally__Batch *message, uint32_t index)
{
	if (index < message->n_strings)
		return tally_str(message->strings[index]);
	return index ? NULL : "";
}

static void *new_table(TallyBatch *batch, size_t n_rows, size_t row_bytes, GError **error)
{
	void *table = tally_arena_alloc(batch->arena, n_rows * row_bytes);

	if (!table)
		tally_error_set(error, TALLY_ERROR_TOO_LARGE, "its tables take too much memory");
	return table;
}

static bool read_contexts(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	struct tally_context *rows = new_table(batch, message->n_contexts, sizeof(*rows), error);

	for (size_t i = 0; rows && i < message->n_contexts; i++) {
		const Tally__Context *from = message->contexts[i];

		rows[i] = (struct tally_context){
			.comm = string_at(message, from->comm),
			.cgroup = string_at(message, from->cgroup),
			.unit = string_at(message, from->unit),
			.container = string_at(message, from->container),
			.pod = string_at(message, from->pod),
		};
		if (!rows[i].comm || !rows[i].cgroup || !rows[i].unit || !rows[i].container ||
		    !rows[i].pod)
			return refuse(error, "context %zu refers to no string", i);
	}
	batch->contexts = rows;
	batch->n_contexts = message->n_contexts;
	return rows;
}

static bool read_functions(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_function_file;

	if (message->n_function_start != n || message->n_function_name != n)
		return refuse(error, "its function arrays differ in length");

	struct tally_function *rows = new_table(batch, n, sizeof(*rows), error);

	for (size_t i = 0; rows && i < n; i++) {
		uint32_t index = message->function_file[i];
		const char *name = string_at(message, message->function_name[i]);
		bool same_file = i && index == message->function_file[i - 1];

		if (index >= message->n_files || !name)
			return refuse(error, "function %zu refers to no file or no string", i);
		rows[i] = (struct tally_function){
			.kind = message->files[index]->kind,
			.build_id = tally_str(message->files[index]->build_id),
			.file = tally_str(message->files[index]->name),
			.start = message->function_start[i] + (same_file ? rows[i - 1].start : 0),
			.name = name,
		};
	}
	batch->functions = rows;
	batch->n_functions = n;
	return rows;
}

static bool read_locations(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_location_function;
	uint64_t function = 0;

	if (message->n_location_offset != n)
		return refuse(error, "its location arrays differ in length");

	struct tally_location *rows = new_table(batch, n, sizeof(*rows), error);

	for (size_t i = 0; rows && i < n; i++) {
		function += message->location_function[i];
		if (function >= batch->n_functions)
			return refuse(error, "location %zu refers to no function", i);
		rows[i].function = function;
		rows[i].address = batch->functions[function].start + message->location_offset[i];
	}
	batch->locations = rows;
	batch->n_locations = n;
	return rows;
}

static bool read_nodes(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_node_parent;

	if (message->n_node_location != n)
		return refuse(error, "its node arrays differ in length");

	struct tally_node *rows = new_table(batch, n + 1, sizeof(*rows), error);
	uint16_t *depths = rows ? new_table(batch, n + 1, sizeof(*depths), error) : NULL;

	if (!depths)
		return false;
	rows[0] = (struct tally_node){ 0 };
	depths[0] = 0;
	for (size_t i = 1; i <= n; i++) {
		uint32_t back = message->node_parent[i - 1];

		rows[i] = (struct tally_node){ back ? i - back : 0, message->node_location[i - 1] };
		if (back >= i || rows[i].location >= batch->n_locations)
			return refuse(error, "node %zu refers to no parent or no location", i);
		depths[i] = depths[rows[i].parent] + 1;
		if (depths[i] > TALLY_MAX_STACK_DEPTH)
			return refuse(error, "a stack is deeper than %d frames",
				      TALLY_MAX_STACK_DEPTH);
	}
	batch->nodes = rows;
	batch->n_nodes = n + 1;
	return true;
}

static bool check_reading(const Tally__Reading *reading, GError **error)
{
	size_t n = reading->n_sample_node;

	if (!reading->event.len)
		return refuse(error, "a reading names no event");
	if (!isfinite(reading->weight_squares) || reading->weight_squares < 0 ||
	    reading->weight_squares > 0x1p129)
		return refuse(error, "a reading's weight_squares is impossible");
	if (reading->n_endings > TALLY_ENDINGS)
		return refuse(error, "a reading has unknown stack endings");
	if (reading->n_sample_context != n || reading->n_sample_cpu != n ||
	    reading->n_sample_ending != n || reading->n_sample_count != n ||
	    (reading->n_sample_weight && reading->n_sample_weight != n))
		return refuse(error, "a reading's sample arrays differ in length");
	return check_name(reading->event, "an event's name", error) &&
	       check_text(reading->unit, TALLY_MAX_LABEL_BYTES, "a reading's unit", error) &&
	       check_text(reading->problem, TALLY_MAX_STRING_BYTES, "a reading's problem", error);
}

/* Every view draws the rows and every audit reads the facts, so the two must agree. */
static bool check_totals(const Tally__Reading *reading, const struct tally_samples *samples,
			 GError **error)
{
	u128 count = 0, weight = 0, endings[TALLY_ENDINGS] = { 0 };

	for (const struct tally_sample *row = samples->rows; row < samples->rows + samples->n_rows;
	     row++) {
		count += row->count;
		weight += row->weight;
		endings[row->ending] += row->count;
	}
	if (count != reading->kept || weight != reading->kept_weight)
		return refuse(error, "the samples of '%s' do not add up to kept and kept_weight",
			      tally_str(reading->event));
	for (size_t i = 0; i < TALLY_ENDINGS; i++)
		if (endings[i] != (i < reading->n_endings ? reading->endings[i] : 0))
			return refuse(error, "the samples of '%s' do not add up to its endings",
				      tally_str(reading->event));
	return true;
}

static bool read_samples(TallyBatch *batch, const Tally__Reading *reading,
			 struct tally_samples *samples, GError **error)
{
	struct tally_sample *rows = new_table(batch, reading->n_sample_node, sizeof(*rows), error);
	uint64_t node = 0;

	for (size_t i = 0; rows && i < reading->n_sample_node; i++) {
		uint64_t count = reading->sample_count[i];
		u128 weight = reading->n_sample_weight ? reading->sample_weight[i]
						       : (u128)count * reading->period_max;

		node += reading->sample_node[i];
		if (node >= batch->n_nodes || reading->sample_context[i] >= batch->n_contexts ||
		    reading->sample_cpu[i] > TALLY_MAX_CPUS ||
		    reading->sample_ending[i] >= TALLY_ENDINGS || weight > UINT64_MAX)
			return refuse(error, "sample %zu of '%s' has a field out of range", i,
				      tally_str(reading->event));
		rows[i] = (struct tally_sample){
			.node = node,
			.context = reading->sample_context[i],
			.cpu = (int32_t)reading->sample_cpu[i] - 1,
			.ending = reading->sample_ending[i],
			.count = count,
			.weight = (uint64_t)weight,
		};
	}
	*samples = (struct tally_samples){ rows, reading->n_sample_node };
	return rows && check_totals(reading, samples, error);
}

static bool read_readings(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;

	if (!message->n_readings || message->n_readings > TALLY_MAX_READINGS)
		return refuse(error, "it must have from 1 to %d readings", TALLY_MAX_READINGS);

	struct tally_samples *samples =
		new_table(batch, message->n_readings, sizeof(*samples), error);

	for (size_t i = 0; samples && i < message->n_readings; i++)
		if (!check_reading(message->readings[i], error) ||
		    !read_samples(batch, message->readings[i], &samples[i], error))
			return false;
	batch->samples = samples;
	return samples;
}

/* protobuf-c reads a field numbered 0 if its tag is padded, and then writes it so that it cannot.
 */
static bool has_field_zero(const ProtobufCMessage *message)
{
	for (size_t i = 0; message && i < message->n_unknown_fields; i++)
		if (message->unknown_fields[i].tag == 0)
			return true;
	return false;
}

/* Whether the parts that a stub keeps can be packed again. */
static bool can_repack(const Tally__Batch *message)
{
	for (size_t i = 0; i < message->n_labels; i++)
		if (has_field_zero(&message->labels[i]->base))
			return false;
	for (size_t i = 0; i < message->n_readings; i++)
		if (has_field_zero(&message->readings[i]->base))
			return false;
	return !has_field_zero(&message->base) &&
	       !has_field_zero((const ProtobufCMessage *)message->state);
}

static bool unpack(TallyBatch *batch, GError **error)
{
	size_t size;
	const uint8_t *bytes = g_bytes_get_data(batch->packed, &size);

	if (size > TALLY_MAX_BATCH_BYTES)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE, "it is larger than %zu MiB",
				  TALLY_MAX_BATCH_BYTES / MIB);
	batch->arena = tally_arena_new(MIN(MAX_EXPANSION * size + MIB, MAX_DECODED_BYTES));
	batch->message = tally__batch__unpack(tally_arena_allocator(batch->arena), size, bytes);
	if (tally_arena_exhausted(batch->arena))
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "it takes too much memory to decode");
	if (!batch->message || !can_repack(batch->message))
		return refuse(error, "it is not a tally.Batch message");
	return true;
}

TallyBatch *tally_batch_decode(GBytes *packed, GError **error)
{
	g_autoptr(TallyBatch) batch = g_new0(TallyBatch, 1);

	batch->packed = g_bytes_ref(packed);
	if (unpack(batch, error) && check_identity(batch->message, error) &&
	    check_strings_and_files(batch->message, error) && read_contexts(batch, error) &&
	    read_functions(batch, error) && read_locations(batch, error) &&
	    read_nodes(batch, error) && read_readings(batch, error))
		return g_steal_pointer(&batch);
	g_prefix_error(error, "bad batch: ");
	return NULL;
}

void tally_batch_free(TallyBatch *batch)
{
	if (!batch)
		return;
	tally_arena_free(batch->arena);
	g_bytes_unref(batch->packed);
	g_free(batch);
}
