/* Writes protobuf's JSON mapping straight into text, since a tree of values would dwarf it. */
#include <math.h>

#include "proto/base/message_field.h"
#include "tally/base/json.h"

struct writer {
	GString *out;
	const struct tally_json_dialect *dialect;
	size_t max_bytes;
};

static void write_string(GString *out, const char *text)
{
	g_autoptr(json_t) json = tally_json_text(text ?: "");

	tally_json_dump(out, json, false);
	g_string_truncate(out, out->len - 1); /* its newline */
}

static void write_bytes(GString *out, const ProtobufCBinaryData *bytes, bool hex)
{
	g_autofree char *base64 = hex ? NULL : g_base64_encode(bytes->data, bytes->len);

	g_string_append_printf(out, "\"%s", base64 ?: "");
	for (size_t i = 0; hex && i < bytes->len; i++)
		g_string_append_printf(out, "%02x", bytes->data[i]);
	g_string_append_c(out, '"');
}

static void write_real(GString *out, double value)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	if (isfinite(value))
		g_string_append(out, g_ascii_dtostr(text, sizeof(text), value));
	else
		write_string(out, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

static void write_integer(GString *out, const ProtobufCFieldDescriptor *field, const void *place)
{
	bool wide = field_value_bytes(field) == sizeof(uint64_t);
	i128 value;

	if (field_is_signed(field))
		value = wide ? *(const int64_t *)place : *(const int32_t *)place;
	else
		value = wide ? *(const uint64_t *)place : *(const uint32_t *)place;
	g_string_append_len(out, "\"", wide);
	g_string_append(out, tally_digits(value).text);
	g_string_append_len(out, "\"", wide);
}

static void write_message(const struct writer *writer, const ProtobufCMessage *message);

static void write_value(const struct writer *writer, const ProtobufCFieldDescriptor *field,
			const void *place)
{
	const ProtobufCEnumValue *named = NULL;
	GString *out = writer->out;

	if (field->type == PROTOBUF_C_TYPE_ENUM &&
	    !(writer->dialect && writer->dialect->enums_as_numbers))
		named = protobuf_c_enum_descriptor_get_value(field->descriptor,
							     *(const int *)place);
	if (named)
		write_string(out, named->name);
	else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
		write_message(writer, *(ProtobufCMessage *const *)place);
	else if (field->type == PROTOBUF_C_TYPE_STRING)
		write_string(out, *(char *const *)place);
	else if (field->type == PROTOBUF_C_TYPE_BYTES)
		write_bytes(out, place, field_is_hex(field, writer->dialect));
	else if (field->type == PROTOBUF_C_TYPE_BOOL)
		g_string_append(out, *(const protobuf_c_boolean *)place ? "true" : "false");
	else if (field->type == PROTOBUF_C_TYPE_DOUBLE)
		write_real(out, *(const double *)place);
	else if (field->type == PROTOBUF_C_TYPE_FLOAT)
		write_real(out, *(const float *)place);
	else
		write_integer(out, field, place);
}

static void write_list(const struct writer *writer, const ProtobufCFieldDescriptor *field,
		       const ProtobufCMessage *message)
{
	size_t n = *(size_t *)FIELD_AT(message, field->quantifier_offset);
	const char *values = *(char **)FIELD_AT(message, field->offset);

	for (size_t i = 0; i < n && writer->out->len <= writer->max_bytes; i++) {
		g_string_append_c(writer->out, i ? ',' : '[');
		write_value(writer, field, values + i * field_value_bytes(field));
	}
	g_string_append_c(writer->out, ']');
}

/* Default values are left out, except in a oneof. */
static bool is_present(const ProtobufCFieldDescriptor *field, const ProtobufCMessage *message)
{
	const void *place = FIELD_AT(message, field->offset);
	const void *quantifier = FIELD_AT(message, field->quantifier_offset);

	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return *(const size_t *)quantifier;
	if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
		return *(const uint32_t *)quantifier == field->id;
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return *(char *const *)place && **(char *const *)place;
	if (field->type == PROTOBUF_C_TYPE_BYTES)
		return ((const ProtobufCBinaryData *)place)->len;
	return memcmp(place, &(uint64_t){ 0 }, field_value_bytes(field)) != 0;
}

static void write_message(const struct writer *writer, const ProtobufCMessage *message)
{
	size_t n_written = 0;

	g_string_append_c(writer->out, '{');
	for (size_t i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];

		if (!is_present(field, message))
			continue;
		g_string_append_printf(writer->out, "%s\"%s\":", n_written++ ? "," : "",
				       field_json_name(field).text);
		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			write_list(writer, field, message);
		else
			write_value(writer, field, FIELD_AT(message, field->offset));
	}
	g_string_append_c(writer->out, '}');
}

GBytes *tally_message_to_json(const ProtobufCMessage *message,
			      const struct tally_json_dialect *dialect, size_t max_bytes)
{
	g_autoptr(GString) out = g_string_new(NULL);

	write_message(&(struct writer){ out, dialect, max_bytes }, message);
	return out->len > max_bytes ? NULL : g_string_free_to_bytes(g_steal_pointer(&out));
}
