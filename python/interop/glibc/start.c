/* Stands in for the interpreter: wakes the watcher as the scanner does, and calls probe.c.
 *
 * With the word `old-kernel`, `statx` first becomes unknown to this process, as before Linux 4.11.
 */
#include "../../native/libc.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>

void probe(char *child);

static int lose_statx(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_statx, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int count, char **words) {
    const char *word = count > 1 ? words[1] : "";
    if (!strcmp(word, "child")) return !fopen("by-child", "w");
    if (!strcmp(word, "old-kernel") && lose_statx()) return perror("seccomp"), 1;
    char wake[64];
    snprintf(wake, sizeof wake, "agentlog-watch:%d:0:0:", open("watched", O_WRONLY | O_CREAT | O_APPEND, 0600));
    access(wake, F_OK);
    probe(words[0]);
    return 0;
}
