/*
 * A page of a symbol index: consecutive address ranges, each with its chain of frames. A page is
 * self-contained, so a query reads only those that its addresses fall in.
 *
 * It is one zstd frame around varints: the format's version; the strings, each ended by a NUL;
 * the frames (name, file, line, how many frames back the caller is or 0, and from version 2 the
 * start line); and the rows (address less the previous one, innermost frame plus one or 0). Each
 * list starts with its length.
 */
#pragma once

#include "collector/symbols/symbols.h"

#define SYMBOL_FORMAT_VERSION 2
#define SYMBOL_MAX_INLINE_DEPTH 128
#define SYMBOL_MAX_PAGE_BYTES (8 * MIB) /* decompressed */

typedef struct PageWriter PageWriter;

PageWriter *page_writer_new(void);
void page_writer_free(PageWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PageWriter, page_writer_free)

/* From `address` up to the next row's, these frames apply, innermost first. Addresses ascend. */
void page_writer_add(PageWriter *writer, uint64_t address, const struct tally_source_frame *frames,
		     size_t n_frames);
bool page_writer_is_full(const PageWriter *writer);
GBytes *page_writer_finish(const PageWriter *writer);

/* Read-only and counted by reference; any thread. */
typedef struct Page Page;

Page *page_open(GBytes *stored, GError **error);
Page *page_ref(Page *page);
void page_unref(Page *page);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Page, page_unref)

size_t page_bytes(const Page *page);
/* Returns how many frames `address` has. Their text belongs to the page. */
size_t page_find(const Page *page, uint64_t address,
		 struct tally_source_frame frames[static SYMBOL_MAX_INLINE_DEPTH]);

/* How many of the ascending `starts` are at or below `address`. */
size_t page_rank(const uint64_t *starts, size_t n_starts, uint64_t address);
