/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/bed.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

int fsync_error;
_Atomic unsigned int warnings;

static char folder[PATH_MAX];
static struct {
	pthread_t thread;
	int fd;
	size_t len;
} feeder;

int __wrap_fsync(int fd);
void __wrap_warnx(const char *format, ...);
void __wrap_print_failure(const char *reason);

int __wrap_fsync(int fd)
{
	errno = fsync_error;
	return fsync_error ? -1 : 0;
}

void __wrap_print_failure(const char *reason)
{
	warnings++;
}

void __wrap_warnx(const char *format, ...)
{
	warnings++;
}

/*
 * A shell starts a background job with SIGINT ignored, and the tools respect
 * that. A handler, such as libFuzzer's, is left alone.
 */
static void allow_interrupts(void)
{
	struct sigaction inherited;
	sigset_t interrupt;

	cr_assert(!sigaction(SIGINT, NULL, &inherited));
	if (inherited.sa_handler == SIG_IGN)
		cr_assert(signal(SIGINT, SIG_DFL) != SIG_ERR);
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	cr_assert(!pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL));
}

void bed_open(void)
{
	const char *parent = getenv("TMPDIR");

	snprintf(folder, sizeof(folder), "%s/rdmastor-test-XXXXXX",
		 parent && *parent == '/' ? parent : "/tmp");
	cr_assert(mkdtemp(folder) && !chdir(folder));
	cr_assert(freopen("output", "w+", stdout));
	allow_interrupts();
	catch_signals();
}

static void stop_feeding(void)
{
	if (!feeder.fd)
		return;
	close(STDIN_FILENO);
	pthread_join(feeder.thread, NULL);
	open("/dev/null", O_RDONLY);
	feeder.fd = 0;
}

static int remove_one(const char *path, const struct stat *status, int type,
		      struct FTW *position)
{
	return remove(path);
}

void bed_close(void)
{
	stop_feeding();
	nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
#ifdef __SANITIZE_ADDRESS__
	/* The check at exit comes after Criterion has passed the test. */
	cr_expect(!__lsan_do_recoverable_leak_check(), "memory has leaked");
#endif
}

int tidily(int result)
{
	glob_t drafts;

	cr_assert(!wire.links && !wire.fabrics && !pool.mappings && !pool.pages,
		  "%u links, %zu mappings and %zu pages are left", wire.links,
		  pool.mappings, pool.pages);
	cr_assert_eq(glob(".rdmastor*", 0, NULL, &drafts), GLOB_NOMATCH);
	cr_assert(!result || failure(), "a failure has no reason");
	return result;
}

const char *reason(void)
{
	return failure() ? failure() : "";
}

const char *sample(size_t len)
{
	static uint64_t *words;
	static size_t count;
	uint64_t noise = 1;

	if (len / 8 >= count) {
		free(words);
		count = MAX(len, 4 * MIB) / 8 + 1;
		words = allocate(count, sizeof(*words));
		for (size_t i = 0; i < count; i++) {
			noise ^= noise << 13;
			noise ^= noise >> 7;
			words[i] = noise ^= noise << 17;
		}
	}
	return (const char *)words;
}

void write_file(const char *path, const void *bytes, size_t len)
{
	int fd;

	/* ext4 writes out a file that was truncated, which takes long. */
	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
	cr_assert_eq(write(fd, bytes, len), (ssize_t)len);
	close(fd);
}

bool file_holds(const char *path, const void *bytes, size_t len)
{
	char *found = allocate(1, len + 1);
	int fd = open(path, O_RDONLY);
	bool is_equal = read(fd, found, len + 1) == (ssize_t)len &&
			!memcmp(found, bytes, len);

	close(fd);
	free(found);
	return is_equal;
}

static void *feed(void *bytes)
{
	/* The reader may stop early. */
	ssize_t written = write(feeder.fd, bytes, feeder.len);

	close(feeder.fd);
	return written < 0 ? NULL : bytes;
}

void pipe_in(size_t len)
{
	int ends[2];

	stop_feeding();
	cr_assert(!pipe(ends) && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
	close(ends[0]);
	feeder.fd = ends[1];
	feeder.len = len;
	cr_assert(!pthread_create(&feeder.thread, NULL, feed,
				  (void *)sample(len)));
}

const char *output(void)
{
	static char text[8 * KIB];

	rewind(stdout);
	text[fread(text, 1, sizeof(text) - 1, stdout)] = '\0';
	rewind(stdout);
	cr_assert(!ftruncate(fileno(stdout), 0));
	return text;
}
