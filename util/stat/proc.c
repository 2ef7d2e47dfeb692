/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "stat/proc.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_TEXT "/memfd:" RS_SNAPSHOT_NAME " (deleted)"
/* Room for a quarter of a million peers. */
#define LARGEST_SNAPSHOT (64 * RS_MIB)
#define ATTEMPTS 20
#define PAUSE_USEC 5000
/* In /proc/PID/stat, counted from the state. */
#define START_TIME_FIELD 19

static bool is_snapshot(int folder, const char *name)
{
	char text[sizeof(LINK_TEXT)];

	return readlinkat(folder, name, text, sizeof(text)) ==
		       sizeof(text) - 1 &&
	       !memcmp(text, LINK_TEXT, sizeof(text) - 1);
}

/*
 * The descriptor may have become a device or a pipe since we looked, and merely
 * opening one has effects. So we take hold of it first, and look again.
 */
static int open_snapshot(int folder, const char *name)
{
	int held = openat(folder, name, O_PATH | O_CLOEXEC), fd = -ENOENT;
	struct stat status;
	char path[32];

	if (held < 0)
		return -errno;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", held);
	if (is_snapshot(AT_FDCWD, path) && !fstat(held, &status) &&
	    S_ISREG(status.st_mode)) {
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			fd = -errno;
	}
	close(held);
	return fd;
}

static int read_once(int fd, struct domain **domain)
{
	struct stat status;
	size_t size;
	ssize_t got;
	char *bytes;
	int err;

	if (fstat(fd, &status))
		return -errno;
	size = rs_min((size_t)status.st_size, LARGEST_SNAPSHOT);
	bytes = must_have(malloc(size + 1));
	got = pread(fd, bytes, size, 0);
	err = got < 0 ? -errno : parse_snapshot(bytes, (size_t)got, domain);
	free(bytes);
	return err;
}

static int read_domain(int folder, const char *name, struct domain **domain)
{
	int fd = open_snapshot(folder, name), err;

	if (fd < 0)
		return fd;
	for (int i = 1; (err = read_once(fd, domain)) == -EAGAIN; i++) {
		if (i == ATTEMPTS)
			break;
		usleep(PAUSE_USEC);
	}
	close(fd);
	return err;
}

static int read_text(int folder, const char *name, char *text, size_t size)
{
	int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[got < 0 ? 0 : got] = '\0';
	return got > 0 ? 0 : -ESRCH;
}

/* The name is in brackets, and may itself contain any character. */
static int read_identity(int folder, struct process *process)
{
	char text[1024], *first, *at;

	if (read_text(folder, "stat", text, sizeof(text)))
		return -ESRCH;
	first = strchr(text, '(');
	at = strrchr(text, ')');
	if (!first || !at || at < first || !at[1])
		return -ESRCH;
	escape(process->name, first + 1,
	       rs_min((size_t)(at - first - 1), NAME_SIZE));
	process->state = at[2];
	for (int i = 0; at && i <= START_TIME_FIELD; i++)
		at = strchr(at + 1, ' ');
	process->started_at = at ? strtoull(at, NULL, 10) : 0;
	return process->state == 'Z' || process->state == 'X' ? -ESRCH : 0;
}

/* The last number on a line of its status, or else @pid. */
static pid_t read_id(int folder, const char *key, pid_t pid)
{
	int fd = openat(folder, "status", O_RDONLY | O_CLOEXEC);
	FILE *status = fd < 0 ? NULL : must_have(fdopen(fd, "r"));
	char *line = NULL;
	size_t size = 0;

	if (!status)
		return pid;
	while (getline(&line, &size, status) > 0)
		if (!strncmp(line, key, strlen(key)))
			pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
	free(line);
	fclose(status);
	return pid;
}

static int read_domains(int folder, DIR *fds, struct process *process)
{
	struct domain **last = &process->domains;
	const struct dirent *entry;
	int none = -ENODATA;

	while ((entry = readdir(fds))) {
		struct domain *domain = NULL;
		int err;

		if (!is_snapshot(dirfd(fds), entry->d_name))
			continue;
		err = read_domain(dirfd(fds), entry->d_name, &domain);
		/* The domain has been closed meanwhile. */
		if (err == -ENOENT || err == -ESRCH)
			continue;
		if (err || !domain)
			return err;
		/* In a container, it goes by another PID than ours for it. */
		if (domain->is.pid !=
		    read_id(folder, "NSpid:\t", process->pid)) {
			domain_free(domain);
			none = -ECHILD;
			continue;
		}
		domain->number = (int)strtol(entry->d_name, NULL, 10);
		*last = domain;
		last = &domain->next;
	}
	if (none == -ECHILD &&
	    read_id(folder, "Tgid:\t", process->pid) != process->pid)
		return -ENOTDIR;
	return process->domains ? 0 : none;
}

static int read_process(int folder, struct process *process)
{
	int fd = openat(folder, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *fds = fd < 0 ? NULL : fdopendir(fd);
	int err = fds ? read_domains(folder, fds, process) : -errno;

	if (fds)
		closedir(fds);
	else if (fd >= 0)
		close(fd);
	/* Last, since any other error may only mean that it has exited. */
	return read_identity(folder, process) ? -ESRCH : err;
}

int proc_read(pid_t pid, struct process **out)
{
	struct process *process;
	char path[32];
	int folder, err;

	snprintf(path, sizeof(path), "/proc/%d", pid);
	folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return errno == ENOENT ? -ESRCH : -errno;
	process = must_have(calloc(1, sizeof(*process)));
	process->pid = pid;
	err = read_process(folder, process);
	close(folder);
	if (err)
		process_free(process);
	else
		*out = process;
	return err;
}

bool proc_is_unreadable(int err)
{
	return err == -EPROTONOSUPPORT || err == -EBADMSG || err == -EAGAIN ||
	       err == -ENOMEM;
}

const char *proc_strerror(int err)
{
	switch (-err) {
	case ESRCH:
		return "does not exist";
	case EACCES:
	case EPERM:
		return "is not yours to read: run this as its owner, or as root";
	case ENODATA:
		return "has no rdmastor domain open: if it should, check FI_PROVIDER and FI_PROVIDER_PATH";
	case ECHILD:
		return "was forked from one that uses rdmastor, and has opened no domain of its own";
	case ENOTDIR:
		return "is a thread: give the PID of its process";
	case EPROTONOSUPPORT:
		return "uses another version of rdmastor: run the rdmastor-stat that came with its library";
	case EAGAIN:
		return "has an incomplete snapshot: check its limit on file sizes (\"ulimit -f\")";
	case EBADMSG:
		return "has a damaged snapshot";
	default:
		return "cannot be read, for want of memory or descriptors";
	}
}

void proc_survey(struct survey *survey, void (*complain)(pid_t pid, int err))
{
	DIR *all = opendir("/proc");
	const struct dirent *entry;

	if (!all)
		err(EXIT_FAILURE, "cannot read /proc");
	while ((entry = readdir(all))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process **place = &survey->processes, *process = NULL;
		int result;

		while (*place && (*place)->pid < pid)
			place = &(*place)->next;
		if (pid <= 0 || (*place && (*place)->pid == pid))
			continue;
		result = proc_read(pid, &process);
		if (process) {
			process->next = *place;
			*place = process;
		} else if (complain && proc_is_unreadable(result)) {
			complain(pid, result);
		}
	}
	closedir(all);
}
