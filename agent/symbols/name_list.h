/* Names that are costly to read again, kept small: each omits what it shares with the last. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define NAME_LIST_NAME_SIZE 512 /* the kernel's KSYM_NAME_LEN */

typedef struct NameList NameList;

NameList *name_list_new(void);
void name_list_free(NameList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NameList, name_list_free)
size_t name_list_bytes(const NameList *list);

/* Returns the name's number. They count from 0. */
uint32_t name_list_add(NameList *list, const char *name);
void name_list_get(const NameList *list, uint32_t number, char name[NAME_LIST_NAME_SIZE]);
