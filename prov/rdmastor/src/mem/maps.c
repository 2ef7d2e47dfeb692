/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Since Linux 6.11, an ioctl on /proc/self/maps describes one mapping. Before
 * that, the text must be read from the top, which costs more the more mappings
 * lie below the address. Both ways feed mappings to extend(), lowest first.
 */
#include "mem/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The kernel's struct procmap_query, which older headers lack. */
struct vma_query {
	uint64_t size;
	uint64_t query_flags;
	uint64_t addr;
	uint64_t start;
	uint64_t end;
	uint64_t flags;
	uint64_t page_size;
	uint64_t offset;
	uint64_t inode;
	uint32_t dev_major;
	uint32_t dev_minor;
	uint32_t name_size;
	uint32_t build_id_size;
	uint64_t name_addr;
	uint64_t build_id_addr;
};

#define VMA_QUERY _IOWR('f', 17, struct vma_query)
#define VMA_WRITABLE 0x2
#define VMA_SHARED 0x8

/* Enough for all of a line's fields but the last, the file's name. */
#define LINE_HEAD 128

struct text {
	int fd;
	size_t next, len;
	/* Small, since the kernel formats as many lines as it takes to fill. */
	char bytes[1024];
};

static atomic_int query_fd = -1;

static int open_maps(void)
{
	return open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
}

static unsigned int traits_of(bool writable, bool shared, bool has_file)
{
	return (writable ? RS_MAPS_WRITABLE : 0U) |
	       (shared ? RS_MAPS_SHARED : 0U) |
	       (shared || has_file ? 0U : RS_MAPS_ANONYMOUS);
}

/* Adds @mapping if it holds the first byte beyond @span. */
static int extend(struct rs_maps_span *span, struct rs_maps_span mapping)
{
	if (mapping.range.end <= span->range.end)
		return 0;
	if (mapping.range.start > span->range.end)
		return -EFAULT;
	span->range.start = rs_min(span->range.start, mapping.range.start);
	span->range.end = mapping.range.end;
	span->traits &= mapping.traits;
	return 0;
}

static int ask_kernel(int fd, uintptr_t addr, struct rs_maps_span *mapping)
{
	struct vma_query query = { .size = sizeof(query), .addr = addr };

	if (ioctl(fd, VMA_QUERY, &query))
		return errno == ENOENT ? -EFAULT : -errno;
	mapping->range = (struct rs_range){ query.start, query.end };
	mapping->traits =
		traits_of(query.flags & VMA_WRITABLE, query.flags & VMA_SHARED,
			  query.inode || query.dev_major || query.dev_minor);
	return 0;
}

static int extend_by_ioctl(int fd, struct rs_maps_span *span, uintptr_t end)
{
	struct rs_maps_span mapping = { 0 };
	int err = 0;

	while (!err && span->range.end < end) {
		err = ask_kernel(fd, span->range.end, &mapping);
		if (!err)
			err = extend(span, mapping);
	}
	return err;
}

/* The end of the text is -EFAULT, since nothing is mapped beyond it. */
static int read_line_head(struct text *text, char head[LINE_HEAD])
{
	size_t kept = 0;

	for (;;) {
		char byte;

		if (text->next == text->len) {
			ssize_t len = read(text->fd, text->bytes,
					   sizeof(text->bytes));

			if (len <= 0)
				return len ? -EIO : -EFAULT;
			text->next = 0;
			text->len = (size_t)len;
		}
		byte = text->bytes[text->next++];
		if (byte == '\n')
			break;
		if (kept < LINE_HEAD - 1)
			head[kept++] = byte;
	}
	head[kept] = '\0';
	return 0;
}

/* A line is "start-end rwxp offset major:minor inode name". */
static int parse_line(const char *line, struct rs_maps_span *mapping)
{
	static const char no_file[] = " 00:00 0 ";
	char *rights, *device;
	bool has_file;

	mapping->range.start = strtoul(line, &rights, 16);
	if (*rights != '-')
		return -EIO;
	mapping->range.end = strtoul(rights + 1, &rights, 16);
	if (strlen(rights) < sizeof(" rwxp "))
		return -EIO;
	device = strchr(rights + strlen(" rwxp "), ' ');
	if (!device)
		return -EIO;
	has_file = strncmp(device, no_file, strlen(no_file)) != 0;
	mapping->traits = traits_of(rights[2] == 'w', rights[4] == 's',
				    has_file);
	return 0;
}

/* Opens the file anew, since threads cannot share a position in it. */
static int extend_by_text(struct rs_maps_span *span, uintptr_t end)
{
	struct text text = { .fd = open_maps() };
	struct rs_maps_span mapping;
	char line[LINE_HEAD];
	int err = 0;

	if (text.fd < 0)
		return -errno;
	while (!err && span->range.end < end) {
		err = read_line_head(&text, line);
		if (!err)
			err = parse_line(line, &mapping);
		if (!err)
			err = extend(span, mapping);
	}
	close(text.fd);
	return err;
}

int rs_maps_query(struct rs_range range, struct rs_maps_span *span)
{
	int fd = atomic_load(&query_fd);

	if (range.end <= range.start)
		return -EINVAL;
	span->range = (struct rs_range){ range.start, range.start };
	span->traits = ~0U;
	if (fd >= 0)
		return extend_by_ioctl(fd, span, range.end);
	return extend_by_text(span, range.end);
}

bool rs_maps_open(void)
{
	struct rs_maps_span mapping;
	int fd = open_maps();

	if (fd >= 0 && ask_kernel(fd, (uintptr_t)&query_fd, &mapping)) {
		close(fd);
		fd = -1;
	}
	atomic_store(&query_fd, fd);
	return fd >= 0;
}

void rs_maps_close(void)
{
	int fd = atomic_exchange(&query_fd, -1);

	if (fd >= 0)
		close(fd);
}
