/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "common/meter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/program.h"

static const uint64_t never_counted;
static const volatile uint64_t *user_count;

static const volatile uint64_t *map_count(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat file;
	void *count;

	if (fd < 0 || fstat(fd, &file))
		ft_fail("RS_USER_COUNTER=%s: %s", path, strerror(errno));
	if (file.st_size < (off_t)sizeof(*user_count))
		ft_fail("RS_USER_COUNTER=%s is too short for a count", path);
	count = mmap(NULL, sizeof(*user_count), PROT_READ, MAP_SHARED, fd, 0);
	if (count == MAP_FAILED)
		ft_fail("RS_USER_COUNTER=%s: %s", path, strerror(errno));
	close(fd);
	return count;
}

bool ft_meter_counts(void)
{
	if (!user_count) {
		const char *path = getenv("RS_USER_COUNTER");

		user_count = path && *path ? map_count(path) : &never_counted;
	}
	return user_count != &never_counted;
}

struct ft_reading ft_meter_read(void)
{
	if (!user_count)
		ft_meter_counts();
	return (struct ft_reading){ ft_now_ns(), *user_count };
}

struct ft_reading ft_meter_since(struct ft_reading start)
{
	struct ft_reading now = ft_meter_read();

	return (struct ft_reading){ now.ns - start.ns, now.user - start.user };
}
