/* An i386 program that needs no 32-bit C library: _start, middle, leaf. */
static volatile unsigned sink;

static void leaf(void)
{
	for (int i = 0; i < 20000000; i++)
		sink++;
}

static void middle(void)
{
	leaf();
}

void _start(void);
void _start(void)
{
	middle();
	__asm__("int $0x80" : : "a"(1), "b"(0));
}
