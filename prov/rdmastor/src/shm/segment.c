/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "shm/segment.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

static int map(int fd, size_t size, void **memory)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			   0);

	if (start == MAP_FAILED)
		return -errno;
	madvise(start, size, MADV_DONTFORK);
	*memory = start;
	return 0;
}

int rs_shm_segment_create(const char *name, size_t size, void **memory)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), err;

	if (fd < 0)
		return -errno;
	if (fchmod(fd, S_IRUSR | S_IWUSR) || ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, SEALS))
		err = -errno;
	else
		err = map(fd, size, memory);
	if (err)
		close(fd);
	return err ? err : fd;
}

int rs_shm_segment_map(int fd, size_t size, void **memory)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;
	struct stat file;

	/* Huge pages can run out at a page fault, which is SIGBUS too. */
	if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &file) ||
	    file.st_size != (off_t)size || fstatfs(fd, &system) ||
	    system.f_type == HUGETLBFS_MAGIC)
		return -EPROTO;
	return map(fd, size, memory);
}

void rs_shm_segment_unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

void rs_shm_segment_punch(char *start, const char *end)
{
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
	uintptr_t first = rs_round_up((uintptr_t)start, page_size);
	uintptr_t last = (uintptr_t)end & ~(page_size - 1);

	if (first < last)
		madvise((void *)first, last - first, MADV_REMOVE);
}
