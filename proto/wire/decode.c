/* From foreign bytes to a batch that can be trusted: the message, its identity and its text. */
#include "proto/wire/decode.h"

#include "tally/base/arena.h"

#define MAX_DECODED_BYTES (512 * MIB)
#define MAX_EXPANSION 40
#define MAX_SEQUENCE (UINT64_C(1) << 48)

bool decode_check_text(ProtobufCBinaryData text, size_t max_bytes, const char *what, GError **error)
{
	if (text.len > max_bytes)
		return refuse(error, "%s is longer than %zu bytes", what, max_bytes);
	if (text.len && memchr(text.data, 0, text.len))
		return refuse(error, "%s holds a NUL byte", what);
	return true;
}

bool decode_check_name(ProtobufCBinaryData text, const char *what, GError **error)
{
	return decode_check_text(text, TALLY_MAX_LABEL_BYTES, what, error);
}

static bool check_state(const Tally__HostState *state, GError **error)
{
	if (!state)
		return true;
	if (state->cpus > TALLY_MAX_CPUS)
		return refuse(error, "its host has more than %d CPUs", TALLY_MAX_CPUS);
	return decode_check_name(state->agent_version, "the agent's version", error) &&
	       decode_check_name(state->kernel, "the kernel's version", error) &&
	       decode_check_name(state->arch, "the architecture", error);
}

static bool check_identity(const Tally__Batch *message, GError **error)
{
	if (!message->version)
		return refuse(error, "it has no format version");
	if (message->version > TALLY_WIRE_VERSION)
		return tally_fail(
			error, TALLY_ERROR_NEWER_FORMAT,
			"it has format version %u, and this program reads up to version %d\n"
			"  upgrade this program",
			message->version, TALLY_WIRE_VERSION);
	if (message->agent_id.len != TALLY_ID_BYTES || message->run_id.len != TALLY_ID_BYTES)
		return refuse(error, "its agent_id and run_id must have %d bytes", TALLY_ID_BYTES);
	if (message->pushed && !message->imported)
		return refuse(error, "it is pushed, but not imported");
	/* A pushed batch has a hash for its sequence number. */
	if (message->sequence - 1 >= (message->pushed ? INT64_MAX : MAX_SEQUENCE) ||
	    message->window - 1 >= MAX_SEQUENCE)
		return refuse(error, "its sequence and window must be from 1 to 2^48");
	if (message->start_unix_ns <= 0 || message->start_unix_ns > TALLY_MAX_UNIX_NS)
		return refuse(error, "it does not start between 1970 and 2200");
	if (message->duration_ns > TALLY_MAX_WINDOW_NS)
		return refuse(error, "its window is longer than a year");
	if (!message->host.len)
		return refuse(error, "it names no host");
	return decode_check_name(message->host, "the host's name", error) &&
	       decode_check_name(message->boot_id, "the boot id", error) &&
	       decode_check_name(message->capture, "the capture's name", error) &&
	       tally_capture_name_check(tally_str(message->capture), error) &&
	       check_state(message->state, error);
}

static bool check_strings(const Tally__Batch *message, GError **error)
{
	if (message->n_strings && message->strings[0].len)
		return refuse(error, "its first string is not empty");
	for (size_t i = 0; i < message->n_strings; i++)
		if (!decode_check_text(message->strings[i], TALLY_MAX_STRING_BYTES, "a string",
				       error))
			return false;
	return true;
}

const char *decode_string(const Tally__Batch *message, uint32_t index)
{
	if (index < message->n_strings)
		return tally_str(message->strings[index]);
	return index ? NULL : "";
}

void *decode_new_table(TallyBatch *batch, size_t n_rows, size_t row_bytes, GError **error)
{
	void *table = tally_arena_alloc(batch->arena, n_rows * row_bytes);

	if (!table)
		tally_error_set(error, TALLY_ERROR_TOO_LARGE, "its tables take too much memory");
	return table;
}

/*
 * protobuf-c reads a field numbered 0 if its tag is padded, and then writes it so that it cannot.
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
	    check_strings(batch->message, error) && decode_labels(batch, error) &&
	    decode_stacks(batch, error) && decode_readings(batch, error))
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
