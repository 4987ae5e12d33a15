#include "agent/runtimes/v8/text.h"

#define MAX_CHARACTERS 256
#define MAX_PIECES 64
#define MAX_INDIRECTIONS 4

/* The bits of a string's type. */
enum { SEQUENTIAL, JOINED, EXTERNAL, SLICED, THIN = 5, FORM_MASK = 7 };
enum { IS_ONE_BYTE = 8, IS_UNCACHED = 16, FIRST_OTHER_TYPE = 128 };
enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };

static bool is_string(int type)
{
	return type != NO_TYPE && type < FIRST_OTHER_TYPE;
}

bool text_locate(struct v8 *v8, uint64_t string, struct flat_text *text)
{
	struct v8_object object;
	uint64_t skipped = 0;

	for (int hops = 0, type; hops < MAX_INDIRECTIONS; hops++) {
		if (!is_string(type = v8_read(v8, string, &object)))
			return false;
		uint32_t length = v8_field(&object, STRING_LENGTH), form = type & FORM_MASK;

		if (!hops)
			text->length = length;
		if (skipped + text->length > length)
			return false;
		if (form == SEQUENTIAL || form == EXTERNAL) {
			text->width = type & IS_ONE_BYTE ? 1 : 2;
			text->address = skipped * text->width +
					(form == EXTERNAL ? v8_field(&object, STRING_SECOND)
							  : object.address + STRING_FIRST);
			return form == SEQUENTIAL || !(type & IS_UNCACHED);
		}
		/* A joined string that has been flattened has it all in its first part. */
		if (form == SLICED)
			skipped += (uint32_t)v8_integer(v8_field(&object, STRING_SECOND));
		string = v8_field(&object, STRING_FIRST);
	}
	return false;
}

bool text_copy(const struct v8 *v8, const struct flat_text *text, uint32_t first, uint32_t count,
	       gunichar2 *characters)
{
	const uint8_t *bytes = (const uint8_t *)characters;

	if (!v8_read_memory(v8, text->address + (uint64_t)first * text->width, characters,
			    (size_t)count * text->width))
		return false;
	for (uint32_t i = count; text->width == 1 && i--;)
		characters[i] = bytes[i];
	return true;
}

char *text_read(struct v8 *v8, uint64_t string)
{
	gunichar2 characters[MAX_CHARACTERS];
	uint64_t waiting[MAX_PIECES + 2] = { string };
	uint32_t length = 0;

	for (unsigned n_waiting = 1, n_pieces = 0; n_waiting && length < MAX_CHARACTERS;) {
		uint64_t piece = waiting[--n_waiting];
		struct v8_object object;
		struct flat_text text;
		int type = v8_read(v8, piece, &object);

		if (!n_pieces && !is_string(type) && (type != NO_TYPE || !v8_is_object(piece)))
			break;
		if (!is_string(type) || ++n_pieces > MAX_PIECES)
			return NULL;
		if ((type & FORM_MASK) == JOINED) {
			waiting[n_waiting++] = v8_field(&object, STRING_SECOND);
			waiting[n_waiting++] = v8_field(&object, STRING_FIRST);
			continue;
		}
		uint32_t count =
			MIN((uint32_t)v8_field(&object, STRING_LENGTH), MAX_CHARACTERS - length);

		if (count && (!text_locate(v8, piece, &text) ||
			      !text_copy(v8, &text, 0, count, characters + length)))
			return NULL;
		length += count;
	}
	return length ? g_utf16_to_utf8(characters, length, &(long){ 0 }, NULL, NULL)
		      : g_strdup("");
}
