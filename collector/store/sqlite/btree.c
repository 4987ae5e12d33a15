#include "collector/store/sqlite/btree.h"

#define MAX_DEPTH 20 /* as in SQLite */
#define LOCK_PAGE (1024 * MIB / PAGE_BYTES + 1)
/* A pointer map gives the kind and the parent of each page up to the next map. */
#define MAP_ENTRY_BYTES 5
#define MAP_ENTRIES (PAGE_USABLE_BYTES / MAP_ENTRY_BYTES)
#define MAP_CHILD 5

enum { INDEX_INTERIOR = 2, TABLE_INTERIOR = 5, INDEX_LEAF = 10, TABLE_LEAF = 13 };

struct BtreeReader {
	sqlite3_file *file;
	uint32_t n_pages;
	bool *visited;
	uint32_t *first_child, *next_sibling; /* from the pointer maps; NULL until needed */
	bool maps_damaged;
	GByteArray *payload;

	/* Of the tree in hand: */
	btree_row_fn each;
	void *context;
	bool incomplete, is_index;
	GError *failure;
};

BtreeReader *btree_reader_new(sqlite3_file *file, uint32_t n_pages)
{
	BtreeReader *reader = g_new(BtreeReader, 1);

	*reader = (BtreeReader){ file, n_pages, g_new0(bool, (size_t)n_pages + 1),
				 .payload = g_byte_array_new() };
	return reader;
}

void btree_reader_free(BtreeReader *reader)
{
	g_free(reader->visited);
	g_free(reader->first_child);
	g_free(reader->next_sibling);
	g_byte_array_unref(reader->payload);
	g_free(reader);
}

/* False if it has been read before, as in a cycle, or does not exist. */
static bool claim(BtreeReader *reader, uint32_t number)
{
	if (!number || number > reader->n_pages || reader->visited[number])
		return false;
	reader->visited[number] = true;
	return true;
}

static bool load(BtreeReader *reader, uint32_t number, uint8_t *page)
{
	int result = reader->file->pMethods->xRead(reader->file, page, PAGE_BYTES,
						   (int64_t)(number - 1) * PAGE_BYTES);

	if (result != SQLITE_OK && result != SQLITE_CORRUPT && !reader->failure)
		tally_error_set(&reader->failure, TALLY_ERROR_UNAVAILABLE,
				"cannot read page %u of the store: %s\n  check the disk", number,
				sqlite3_errstr(result));
	return result == SQLITE_OK && !reader->failure;
}

static uint64_t read_big_endian(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | cursor_u8(cursor);
	return value;
}

/* SQLite's varint is big-endian, and its ninth byte has eight bits. */
static uint64_t read_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (int i = 0; i < 8; i++) {
		uint8_t byte = cursor_u8(cursor);

		value = value << 7 | (byte & 0x7f);
		if (byte < 0x80)
			return value;
	}
	return value << 8 | cursor_u8(cursor);
}

/* The store has no floating-point columns. */
static struct btree_column read_column(struct cursor *body, uint64_t serial_type)
{
	static const uint8_t integer_bytes[] = { 0, 1, 2, 3, 4, 6, 8 };

	if (serial_type == 0)
		return (struct btree_column){ SQLITE_NULL };
	if (serial_type < G_N_ELEMENTS(integer_bytes)) {
		unsigned unused_bits = 64 - 8 * integer_bytes[serial_type];
		uint64_t value = read_big_endian(body, integer_bytes[serial_type]);

		return (struct btree_column){ SQLITE_INTEGER,
					      (int64_t)(value << unused_bits) >> unused_bits };
	}
	if (serial_type == 8 || serial_type == 9)
		return (struct btree_column){ SQLITE_INTEGER, serial_type == 9 };
	body->failed |= serial_type < 12;

	size_t size = serial_type < 12 ? 0 : (serial_type - 12) / 2;
	return (struct btree_column){ serial_type % 2 ? SQLITE_TEXT : SQLITE_BLOB,
				      .bytes = cursor_over(cursor_take(body, size), size) };
}

static bool read_record(struct cursor body, struct btree_row *row)
{
	struct cursor start = body, header;
	uint64_t header_bytes = read_varint(&start);

	header = cursor_over(cursor_take(&body, header_bytes), header_bytes);
	if (body.failed)
		return false;
	read_varint(&header);
	while (header.left && !header.failed && row->n_columns < BTREE_MAX_COLUMNS)
		row->columns[row->n_columns++] = read_column(&body, read_varint(&header));
	return !header.left && !header.failed && !body.failed;
}

/* How much of a payload lies in its cell. The rest is in a chain of overflow pages. */
static size_t local_bytes(uint64_t size, bool is_index)
{
	const size_t usable = PAGE_USABLE_BYTES, least = (usable - 12) * 32 / 255 - 23;
	size_t most = is_index ? (usable - 12) * 64 / 255 - 23 : usable - 35, fitting;

	if (size <= most)
		return size;
	fitting = least + (size - least) % (usable - 4);
	return fitting <= most ? fitting : least;
}

static bool read_payload(BtreeReader *reader, struct cursor *cell, uint64_t size, bool is_index)
{
	GByteArray *payload = reader->payload;
	size_t local = local_bytes(size, is_index);
	const uint8_t *bytes = cursor_take(cell, local);
	uint32_t next = local < size ? read_big_endian(cell, 4) : 0;
	uint8_t page[PAGE_BYTES];

	if (cell->failed || size > INT32_MAX)
		return false;
	g_byte_array_append(g_byte_array_set_size(payload, 0), bytes, local);
	while (payload->len < size) {
		if (!claim(reader, next) || !load(reader, next, page))
			return false;
		next = big_endian_u32(page);
		g_byte_array_append(payload, page + 4,
				    MIN(size - payload->len, PAGE_USABLE_BYTES - 4));
	}
	return true;
}

static void read_row(BtreeReader *reader, struct cursor *cell, bool is_index)
{
	uint64_t size = read_varint(cell);
	struct btree_row row = { .rowid = is_index ? 0 : (int64_t)read_varint(cell) };

	if (!read_payload(reader, cell, size, is_index) ||
	    !read_record(cursor_over(reader->payload->data, reader->payload->len), &row))
		reader->incomplete = true;
	else if (!reader->failure)
		reader->each(reader->context, &row, &reader->failure);
}

static void read_map(BtreeReader *reader, uint32_t map, uint32_t last)
{
	uint8_t page[PAGE_BYTES];

	if (map > reader->n_pages)
		return;
	if (!load(reader, map, page)) {
		reader->maps_damaged = true;
		return;
	}
	for (uint32_t number = map + 1; number <= MIN(last, reader->n_pages); number++) {
		const uint8_t *entry = page + (size_t)(number - map - 1) * MAP_ENTRY_BYTES;
		uint32_t parent = big_endian_u32(entry + 1);

		if (entry[0] == MAP_CHILD && parent <= reader->n_pages) {
			reader->next_sibling[number] = reader->first_child[parent];
			reader->first_child[parent] = number;
		}
	}
}

static void read_maps(BtreeReader *reader)
{
	reader->first_child = g_new0(uint32_t, (size_t)reader->n_pages + 1);
	reader->next_sibling = g_new0(uint32_t, (size_t)reader->n_pages + 1);
	for (uint32_t map = 2; map <= reader->n_pages; map += MAP_ENTRIES + 1)
		read_map(reader, map + (map == LOCK_PAGE), map + MAP_ENTRIES);
}

static void read_tree(BtreeReader *reader, uint32_t number, unsigned depth);

/* The pointer maps still know what lies below a damaged page. */
static void read_orphans(BtreeReader *reader, uint32_t parent, unsigned depth)
{
	if (!reader->first_child)
		read_maps(reader);
	for (uint32_t child = reader->first_child[parent]; child;
	     child = reader->next_sibling[child])
		read_tree(reader, child, depth + 1);
	/* Only a table's interior pages hold no rows of their own. */
	reader->incomplete |=
		!reader->first_child[parent] || reader->maps_damaged || reader->is_index;
}

static void read_tree(BtreeReader *reader, uint32_t number, unsigned depth)
{
	uint8_t page[PAGE_BYTES] = { 0 };
	struct cursor header = cursor_over(page, PAGE_USABLE_BYTES);
	uint32_t n_cells, last_child;
	bool is_interior, is_index;
	uint8_t type;

	if (depth > MAX_DEPTH || !claim(reader, number)) {
		reader->incomplete = true;
		return;
	}
	type = load(reader, number, page) ? cursor_u8(&header) : 0;
	is_interior = type == INDEX_INTERIOR || type == TABLE_INTERIOR;
	is_index = type == INDEX_INTERIOR || type == INDEX_LEAF;
	if (!is_interior && !is_index && type != TABLE_LEAF) {
		read_orphans(reader, number, depth);
		return;
	}
	reader->is_index = is_index;
	cursor_take(&header, 2);
	n_cells = read_big_endian(&header, 2);
	cursor_take(&header, 3);
	last_child = is_interior ? read_big_endian(&header, 4) : 0;
	for (uint32_t i = 0; i < n_cells && !header.failed && !reader->failure; i++) {
		struct cursor cell = cursor_over(page, PAGE_USABLE_BYTES);

		cursor_take(&cell, read_big_endian(&header, 2));
		if (is_interior)
			read_tree(reader, read_big_endian(&cell, 4), depth + 1);
		if (type != TABLE_INTERIOR)
			read_row(reader, &cell, is_index);
	}
	reader->incomplete |= header.failed;
	if (is_interior)
		read_tree(reader, last_child, depth + 1);
}

bool btree_read(BtreeReader *reader, uint32_t root, btree_row_fn each, void *context,
		bool *incomplete, GError **error)
{
	reader->each = each;
	reader->context = context;
	reader->incomplete = reader->is_index = false;
	read_tree(reader, root, 0);
	*incomplete = reader->incomplete;
	if (!reader->failure)
		return true;
	g_propagate_error(error, g_steal_pointer(&reader->failure));
	return false;
}
