#include "agent/symbols/name_list.h"

/* A run begins with a whole name, so that finding one never decodes more than this many. */
#define NAMES_PER_RUN 32

struct NameList {
	GByteArray *bytes; /* for each name: how many bytes it shares, then the rest and a NUL */
	GArray *runs;
	uint32_t count;
	char last[NAME_LIST_NAME_SIZE];
};

NameList *name_list_new(void)
{
	NameList *list = g_new0(NameList, 1);

	list->bytes = g_byte_array_new();
	list->runs = g_array_new(false, false, sizeof(guint));
	return list;
}

void name_list_free(NameList *list)
{
	if (!list)
		return;
	g_byte_array_unref(list->bytes);
	g_array_unref(list->runs);
	g_free(list);
}

size_t name_list_bytes(const NameList *list)
{
	return list->bytes->len + list->runs->len * sizeof(guint);
}

uint32_t name_list_add(NameList *list, const char *name)
{
	size_t length = strnlen(name, sizeof(list->last) - 1);
	uint8_t shared = 0;

	if (list->count % NAMES_PER_RUN == 0)
		g_array_append_val(list->runs, list->bytes->len);
	else
		while (shared < UINT8_MAX && name[shared] && name[shared] == list->last[shared])
			shared++;
	*(char *)mempcpy(list->last, name, length) = '\0';
	g_byte_array_append(list->bytes, &shared, 1);
	g_byte_array_append(list->bytes, (const guint8 *)list->last + shared, length - shared + 1);
	return list->count++;
}

void name_list_get(const NameList *list, uint32_t number, char name[NAME_LIST_NAME_SIZE])
{
	const guint8 *at =
		list->bytes->data + g_array_index(list->runs, guint, number / NAMES_PER_RUN);

	for (unsigned i = 0; i <= number % NAMES_PER_RUN; i++) {
		size_t size = strlen((const char *)at + 1) + 1;

		memcpy(name + at[0], at + 1, size);
		at += 1 + size;
	}
}
