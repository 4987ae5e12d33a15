/* Reads protobuf's JSON mapping: either spelling of a key, and numbers with or without quotes. */
#include <float.h>
#include <math.h>

#include "proto/base/message_field.h"
#include "tally/base/json.h"
#include "tally/base/text.h"

#define MAX_EXACT_DOUBLE 0x1p53

struct reader {
	const struct tally_json_dialect *dialect;
	TallyArena *arena;
	unsigned depth;
};

static bool fail_field(const ProtobufCFieldDescriptor *field, const char *expected, GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID, "%s must be %s", field_json_name(field).text,
			  expected);
}

static bool parse_double(const json_t *json, double *value)
{
	const char *text = json_string_value(json);
	char *end;

	*value = text ? g_ascii_strtod(text, &end) : json_number_value(json);
	return text ? end > text && !*end : json_is_number(json);
}

static bool parse_integer(const json_t *json, i128 *value)
{
	const char *text = json_string_value(json);
	uint64_t size;
	double real;

	if (json_is_integer(json)) {
		*value = json_integer_value(json);
	} else if (text && g_ascii_string_to_unsigned(text + (*text == '-'), 10, 0, UINT64_MAX,
						      &size, NULL)) {
		*value = *text == '-' ? -(i128)size : size;
	} else {
		if (!parse_double(json, &real) || real != trunc(real) ||
		    fabs(real) > MAX_EXACT_DOUBLE)
			return false;
		*value = (int64_t)real;
	}
	return true;
}

static bool read_integer(const ProtobufCFieldDescriptor *field, const json_t *json, void *place,
			 GError **error)
{
	size_t bits = 8 * field_value_bytes(field);
	i128 end = (i128)1 << (bits - field_is_signed(field)), value;

	if (!parse_integer(json, &value) || value >= end ||
	    value < (field_is_signed(field) ? -end : 0))
		return tally_fail(error, TALLY_ERROR_INVALID, "%s must be %s integer of %zu bits",
				  field_json_name(field).text,
				  field_is_signed(field) ? "an" : "an unsigned", bits);
	if (bits == 64)
		*(uint64_t *)place = (uint64_t)value;
	else
		*(uint32_t *)place = (uint32_t)value;
	return true;
}

static bool read_real(const ProtobufCFieldDescriptor *field, const json_t *json, void *place,
		      GError **error)
{
	bool is_float = field->type == PROTOBUF_C_TYPE_FLOAT;
	double value;

	if (!parse_double(json, &value) || (is_float && isfinite(value) && fabs(value) > FLT_MAX))
		return fail_field(field, "a number", error);
	if (is_float)
		*(float *)place = (float)value;
	else
		*(double *)place = value;
	return true;
}

/* An unknown name is refused, since the default in its place would be another request. */
static bool read_enum(const ProtobufCFieldDescriptor *field, const json_t *json, int *place,
		      GError **error)
{
	const ProtobufCEnumValue *named;

	if (!json_is_string(json))
		return read_integer(field, json, place, error);
	named = protobuf_c_enum_descriptor_get_value_by_name(field->descriptor,
							     json_string_value(json));
	if (!named)
		return tally_fail(error, TALLY_ERROR_INVALID, "%s has no value named '%.60s'",
				  field_json_name(field).text, json_string_value(json));
	*place = named->value;
	return true;
}

/* Of either alphabet of base64, or -1. */
static int base64_digit_value(char digit)
{
	if (g_ascii_isalpha(digit))
		return g_ascii_isupper(digit) ? digit - 'A' : digit - 'a' + 26;
	if (g_ascii_isdigit(digit))
		return digit - '0' + 52;
	return digit == '+' || digit == '-' ? 62 : digit == '/' || digit == '_' ? 63 : -1;
}

/* GLib's base64 skips what it does not know, and needs the padding. */
static bool decode_digits(const char *text, size_t length, bool hex, ProtobufCBinaryData *bytes)
{
	unsigned digit_bits = hex ? 4 : 6, held = 0, n_held = 0;

	while (!hex && length && text[length - 1] == '=')
		length--;
	bytes->len = 0;
	for (size_t i = 0; i < length; i++) {
		int digit = hex ? g_ascii_xdigit_value(text[i]) : base64_digit_value(text[i]);

		if (digit < 0)
			return false;
		held = held << digit_bits | digit;
		n_held += digit_bits;
		if (n_held >= 8) {
			n_held -= 8;
			bytes->data[bytes->len++] = (uint8_t)(held >> n_held);
		}
	}
	bytes->data[bytes->len] = '\0';
	return n_held < digit_bits;
}

static bool read_text(const struct reader *reader, const ProtobufCFieldDescriptor *field,
		      const json_t *json, void *place, GError **error)
{
	size_t length = json_string_length(json);
	bool hex = field_is_hex(field, reader->dialect);
	void *room;

	if (!json_is_string(json))
		return fail_field(field, "a string", error);
	if (!(room = tally_arena_alloc(reader->arena, length)))
		return message_fail_memory(error);
	if (field->type == PROTOBUF_C_TYPE_STRING) {
		*(char **)place = memcpy(room, json_string_value(json), length);
		return true;
	}
	((ProtobufCBinaryData *)place)->data = room;
	return decode_digits(json_string_value(json), length, hex, place) ||
	       fail_field(field, hex ? "bytes in hex" : "bytes in base64", error);
}

static void *read_message(struct reader reader, const ProtobufCMessageDescriptor *type,
			  const json_t *object, GError **error);

static bool read_value(const struct reader *reader, const ProtobufCFieldDescriptor *field,
		       const json_t *json, void *place, GError **error)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		if (!json_is_object(json))
			return fail_field(field, "an object", error);
		*(void **)place = read_message(*reader, field->descriptor, json, error);
		return *(void **)place;
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_BYTES:
		return read_text(reader, field, json, place, error);
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)place = json_is_true(json);
		return json_is_boolean(json) || fail_field(field, "true or false", error);
	case PROTOBUF_C_TYPE_ENUM:
		return read_enum(field, json, place, error);
	case PROTOBUF_C_TYPE_FLOAT:
	case PROTOBUF_C_TYPE_DOUBLE:
		return read_real(field, json, place, error);
	default:
		return read_integer(field, json, place, error);
	}
}

static bool read_list(const struct reader *reader, const ProtobufCFieldDescriptor *field,
		      const json_t *array, void *message, GError **error)
{
	size_t n = json_array_size(array), size = field_value_bytes(field);
	char *values = tally_arena_alloc(reader->arena, n * size);

	if (!json_is_array(array))
		return fail_field(field, "an array", error);
	if (!values)
		return message_fail_memory(error);
	*(void **)FIELD_AT(message, field->offset) = values;
	*(size_t *)FIELD_AT(message, field->quantifier_offset) = n;
	for (size_t i = 0; i < n; i++)
		if (!read_value(reader, field, json_array_get(array, i), values + i * size, error))
			return false;
	return true;
}

static bool read_field(const struct reader *reader, const ProtobufCFieldDescriptor *field,
		       const json_t *object, void *message, GError **error)
{
	const json_t *json = json_object_get(object, field_json_name(field).text);
	const json_t *as_in_schema = json_object_get(object, field->name);

	if (json && as_in_schema && json != as_in_schema)
		return fail_field(field, "given in only one spelling", error);
	json = json ?: as_in_schema;
	if (!json || json_is_null(json))
		return true;
	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return read_list(reader, field, json, message, error);
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
		uint32_t *chosen = FIELD_AT(message, field->quantifier_offset);

		if (*chosen)
			return fail_field(field, "the only one of its oneof", error);
		*chosen = field->id;
	}
	return read_value(reader, field, json, FIELD_AT(message, field->offset), error);
}

static void *read_message(struct reader reader, const ProtobufCMessageDescriptor *type,
			  const json_t *object, GError **error)
{
	void *message = tally_message_new(type, reader.arena);

	if (!message) {
		message_fail_memory(error);
		return NULL;
	}

	bool ok = ++reader.depth <= TALLY_MAX_MESSAGE_DEPTH || message_fail_depth(error);

	for (size_t i = 0; ok && i < type->n_fields; i++)
		ok = read_field(&reader, &type->fields[i], object, message, error);
	return ok ? message : NULL;
}

void *tally_message_from_json(const ProtobufCMessageDescriptor *type, GBytes *text,
			      const struct tally_json_dialect *dialect, TallyArena *arena,
			      GError **error)
{
	size_t size;
	const char *bytes = g_bytes_get_data(text, &size);
	size_t bom = tally_text_bom_size(bytes, size);
	g_autoptr(json_t) json = NULL;
	json_error_t cause;

	tally_json_limit_begin(tally_arena_bytes_left(arena));
	json = size ? json_loadb(bytes + bom, size - bom, JSON_REJECT_DUPLICATES, &cause)
		    : json_object();
	if (!tally_json_limit_end() || (!json && !size))
		message_fail_memory(error);
	else if (!json)
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the message is not JSON: line %d, column %d: %s%s", cause.line,
				cause.column, cause.text,
				json_error_code(&cause) == json_error_numeric_overflow
					? "\n  put integers of 64 bits in quotes"
					: "");
	else if (!json_is_object(json))
		tally_error_set(error, TALLY_ERROR_INVALID, "the message must be a JSON object");
	else
		return read_message((struct reader){ dialect, arena }, type, json, error);
	return NULL;
}
