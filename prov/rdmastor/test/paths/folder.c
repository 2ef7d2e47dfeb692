/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "paths/folder.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

static char name[] = "/dev/shm/rdmastor-test-XXXXXX";
static bool is_made;

size_t folder_empty(void)
{
	DIR *dir = is_made ? opendir(name) : NULL;
	const struct dirent *file;
	size_t count = 0;

	if (!dir)
		return 0;
	while ((file = readdir(dir)))
		count += !unlinkat(dirfd(dir), file->d_name, 0);
	closedir(dir);
	return count;
}

static void remove_folder(void)
{
	folder_empty();
	rmdir(name);
}

const char *folder(void)
{
	if (!is_made) {
		cr_assert(mkdtemp(name), "cannot make %s", name);
		cr_assert(!atexit(remove_folder));
		is_made = true;
	}
	return name;
}
