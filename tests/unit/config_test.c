/* Settings: defaults, precedence, device and user sections, and what each mistake is called. */
#include "daemon/config.h"
#include "proto/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define FLAGS(...) ((char *[]){__VA_ARGS__, NULL})
#define NO_FLAGS ((char *[]){NULL})
#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

struct fixture {
    char home[32], folder[48], file[64];
    struct config config;
    struct error error;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = test_calloc(1, sizeof *fixture);

    snprintf(fixture->home, sizeof fixture->home, "/tmp/hcd-config-XXXXXX");
    assert_non_null(mkdtemp(fixture->home));
    snprintf(fixture->folder, sizeof fixture->folder, "%s/hcd", fixture->home);
    snprintf(fixture->file, sizeof fixture->file, "%s/hcd.ini", fixture->folder);
    clearenv();
    setenv("HOME", fixture->home, 1);
    setenv("XDG_CONFIG_HOME", fixture->home, 1);
    return mkdir(fixture->folder, 0700);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    config_free(&fixture->config);
    unlink(fixture->file);
    rmdir(fixture->folder);
    rmdir(fixture->home);
    test_free(fixture);
    return 0;
}

/* With `text` as the user's file. Gives the error's message, or "". */
static const char *load(struct fixture *fixture, const char *text, char **flags)
{
    FILE *file = fopen(fixture->file, "we");
    int count = 0;

    if (!file)
        abort();
    fputs(text, file);
    fclose(file);
    while (flags[count])
        count++;
    config_free(&fixture->config);
    return config_load(&fixture->config, count, flags, &fixture->error) ? ""
                                                                        : fixture->error.message;
}

static void assert_has(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("expected \"%s\" in \"%s\"", words, text);
}

static void defaults_follow_the_environment(void **state)
{
    struct fixture *fixture = *state;
    const struct config *config = &fixture->config;

    setenv("XDG_RUNTIME_DIR", fixture->home, 1);
    setenv("XDG_STATE_HOME", "relative", 1);
    setenv("HCD_SOCKET", "tcp://elsewhere.invalid:1", 1);
    assert_string_equal(load(fixture, "", NO_FLAGS), "");
    assert_string_equal(config->file, fixture->file);
    assert_string_equal(config->socket + strlen(fixture->home), "/hcd/hcd.sock");
    assert_string_equal(config->state_dir + strlen(fixture->home), "/.local/state/hcd");
    assert_string_equal(config->cache_dir + strlen(fixture->home), "/.cache/hcd");
    assert_true(config->socket_group == CONFIG_NO_GROUP && config->memory == MEMORY_AUTO);
    assert_true(config->host_memory > 0 && config->store_size == 0);
    assert_true(config->keep_results == 604800 && config->idle_seconds == 30);
    assert_true(config->user_code_timeout == 60 && !config->allow_unconfined);

    unsetenv("HOME");
    assert_has(load(fixture, "", NO_FLAGS), "give --state-dir");
    setenv("XDG_STATE_HOME", "/state", 1);
    setenv("HCD_SOCKET", "/named", 1);
    assert_string_equal(load(fixture, "", NO_FLAGS), "");
    assert_string_equal(config->socket, "/named");
    assert_string_equal(config->cache_dir, "/state/hcd/cache");
}

static void flags_override_the_file(void **state)
{
    struct fixture *fixture = *state;
    const struct config *config = &fixture->config;
    const char *text = "\xef\xbb\xbf[ daemon ] ; comment\r\n  socket = /a\n  state_dir = /b\n"
                       "cache_dir = /c\nsocket_group = root\nmemory = svm\nhost_memory = 4GiB\n"
                       "user_code_timeout = 2m\nallow_unconfined = yes\n"
                       "store_size = 1.5G ; comment\nkeep_results = 12h\nidle_seconds = 0.5";

    assert_string_equal(load(fixture, text, FLAGS("--socket", "s", "--host-memory=512M")), "");
    assert_string_equal(config->socket, "s");
    assert_string_equal(config->state_dir, "/b");
    assert_string_equal(config->cache_dir, "/c");
    assert_true(config->socket_group == 0 && config->memory == MEMORY_SVM);
    assert_true(config->host_memory == 512 * MIB && config->store_size == 1536 * MIB);
    assert_true(config->keep_results == 43200 && config->idle_seconds == 0.5);
    assert_true(config->user_code_timeout == 120 && config->allow_unconfined);
    assert_string_equal(load(fixture, "nonsense", FLAGS("--memory", "buffer", "--help")), "");
    assert_true(config->wants_help);
}

static void mistakes_in_the_file_name_their_line(void **state)
{
    const char *const cases[][2] = {
        {"socket = /a", "hcd.ini:1: socket comes before any section"},
        {"\n[deamon]\n", "hcd.ini:2: unknown section [deamon]"},
        {"[device]", "hcd.ini:1: unknown section [device]"},
        {"[daemon", "hcd.ini:1: a section's heading must end with ]"},
        {"[daemon] memory = svm", "hcd.ini:1: a section's heading must end with ]"},
        {"[daemon]\nwhat\nmemory = x", "hcd.ini:2: expected KEY = VALUE"},
        {"[daemon]\n#\nsockets = /a",
         "hcd.ini:3: sockets: unknown key; this section takes socket,"},
        {"[daemon]\nsocket = ~/a", "hcd.ini:2: socket: \"~/a\" is not an absolute path"},
        {"[daemon]\nmemory = fast", "\"fast\" is not auto, svm or buffer"},
        {"[daemon]\nkeep_results = 0", "\"0\" is not a time above zero"},
        {"[daemon]\nkeep_results = 3w", "\"3w\" is not a time"},
        {"[daemon]\nsocket_group = no such", "\"no such\" is not a known group"},
        {"[device gpu]\nenabled = maybe", "\"maybe\" is not yes or no"},
        {"[device gpu]\nclass = tpu", "\"tpu\" is not cpu, gpu or dsp"},
        {"[device gpu0]\nclass = dsp", "select by name instead"},
        {"[device gpu0]\nweight = 1", "weight: unknown key"},
        {"[user no such]", "hcd.ini:1: \"no such\" is not a known user"},
        {"[users]\nweight = nan", "\"nan\" is not a number above zero"},
        {"[users]\nqueued_jobs = 1.5", "\"1.5\" is not a whole number"},
    };
    char long_line[8192];

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_has(load(*state, cases[i][0], NO_FLAGS), cases[i][1]);
    snprintf(long_line, sizeof long_line, "[daemon]\nsocket = /%08000d\n", 1);
    assert_has(load(*state, long_line, NO_FLAGS), "hcd.ini:2: not a line of text of at most");
}

static void mistakes_in_flags_name_the_flag(void **state)
{
    struct fixture *fixture = *state;
    char *const not_sizes[] = {"", "G", ".", "-1G", "1e9", "0x10M", "4X", "4Gi", "4GiBs", "inf"};

    for (size_t i = 0; i < COUNT_OF(not_sizes); i++)
        assert_has(load(fixture, "", FLAGS("--host-memory", not_sizes[i])), "is not a size");
    assert_has(load(fixture, "", FLAGS("--device-memory", "gpu0=1023K")),
               "--device-memory: \"1023K\" is less than 1 MiB");
    assert_has(load(fixture, "", FLAGS("--device-memory", "99999999T")), "is too large");
    assert_has(load(fixture, "", FLAGS("--device-memory", "=1G")), "names no device");
    assert_has(load(fixture, "", FLAGS("--socket")), "--socket needs a value");
    assert_has(load(fixture, "", FLAGS("--state-dir=")), "is not a path");
    assert_has(load(fixture, "", FLAGS("--sock", "a")), "unknown option \"--sock\"");
    assert_has(load(fixture, "", FLAGS("--config", fixture->home)), "Is a directory");
    assert_has(load(fixture, "", FLAGS("--config", "absent.ini")), "cannot open absent.ini");
}

/* Takes a device of 8 GiB through both steps, and describes what comes of it. */
static struct phrase configure(struct fixture *fixture, const char *name, enum device_class class,
                               int number)
{
    struct device_info info = {
        .class = class,
        .memory_mode = MEMORY_AUTO,
        .has_doubles = true,
        .has_svm = class != CLASS_DSP,
        .memory_bytes = 8 * GIB,
        .max_allocation = 2 * GIB,
    };
    struct phrase phrase = {"left out"};

    snprintf(info.name, sizeof info.name, "%s", name);
    if (!config_admit_device(&fixture->config, &info))
        return phrase;
    snprintf(info.id, sizeof info.id, "%s%d", device_class_name(info.class), number);
    if (!config_admit_device(&fixture->config, &info))
        return phrase;
    if (!config_adjust_device(&fixture->config, &info, &fixture->error))
        return (struct phrase){"refused"};
    snprintf(phrase.text, sizeof phrase.text, "%s %s %d/%d%s", info.id,
             memory_mode_name(info.memory_mode), (int)(info.max_allocation / GIB),
             (int)(info.memory_bytes / GIB), info.has_doubles ? "" : " floats");
    return phrase;
}

static void sections_select_devices(void **state)
{
    struct fixture *fixture = *state;
    const char *text =
        "[device gpu]\nmemory = buffer\nmemory_limit = 64G\n"
        "[device gpu1]\nmemory = auto\nmemory_limit = 1G\ndoubles = no\n"
        "[device gpu2]\nenabled = no\n"
        "[device cpu]\nclass = dsp\nmemory = svm\n"
        "[device a name that is longer than inih takes in a heading, b]\nenabled = no\n"
        "[device gpu7]\n[device Nothing]\n";
    const char *long_name = "A Name That Is Longer Than inih Takes In A Heading, B (R)";

    assert_string_equal(load(fixture, text, NO_FLAGS), "");
    assert_string_equal(configure(fixture, "Card", CLASS_GPU, 0).text, "gpu0 buffer 2/8");
    assert_string_equal(configure(fixture, "Card", CLASS_GPU, 1).text, "gpu1 auto 1/1 floats");
    assert_string_equal(configure(fixture, "Card", CLASS_GPU, 2).text, "left out");
    assert_string_equal(configure(fixture, long_name, CLASS_GPU, 3).text, "left out");
    assert_string_equal(configure(fixture, "GPU7 Chip", CLASS_CPU, 0).text, "dsp0 svm 2/8");
    assert_false(config_check_selectors(&fixture->config, &fixture->error));
    assert_string_equal(fixture->error.message, "no device matches \"gpu7\" or \"Nothing\"");
}

static void flags_override_device_sections(void **state)
{
    struct fixture *fixture = *state;
    char **flags = FLAGS("--device-memory=gpu1=3G", "--device-memory", "4G", "--memory", "svm");

    assert_string_equal(load(fixture, "[device gpu]\nmemory = buffer\nmemory_limit = 1G", flags),
                        "");
    assert_string_equal(configure(fixture, "Card", CLASS_GPU, 0).text, "gpu0 svm 2/4");
    assert_string_equal(configure(fixture, "Card", CLASS_GPU, 1).text, "gpu1 svm 2/3");
    assert_true(config_check_selectors(&fixture->config, &fixture->error));
    assert_string_equal(configure(fixture, "Board", CLASS_DSP, 0).text, "refused");
    assert_has(fixture->error.message, "dsp0 (Board) does not offer");
}

static void users_inherit_what_they_leave_out(void **state)
{
    struct fixture *fixture = *state;
    const char *text = "[user root]\nweight = 2.5\nqueued_jobs = unlimited\n"
                       "[user 4321]\nmemory_quota = 2G\n"
                       "[users]\nmemory_quota = 1G\nqueued_jobs = 10\n";

    assert_string_equal(load(fixture, text, NO_FLAGS), "");

    struct config_user root = config_user(&fixture->config, 0);
    struct config_user listed = config_user(&fixture->config, 4321);
    struct config_user other = config_user(&fixture->config, 7);

    assert_true(root.weight == 2.5 && root.memory_bytes == GIB && root.queued_jobs == UINT64_MAX);
    assert_true(listed.weight == 1 && listed.memory_bytes == 2 * GIB && listed.queued_jobs == 10);
    assert_true(other.weight == 1 && other.memory_bytes == GIB && other.queued_jobs == 10);
}

static void the_example_is_valid_with_every_line_in_use(void **state)
{
    struct fixture *fixture = *state;
    FILE *example = fopen(EXAMPLE_FILE, "re");
    char text[4096] = "", line[256];

    if (!example)
        abort();
    while (fgets(line, sizeof line, example))
        text_append(text, sizeof text, "%s", line + (line[0] == ';'));
    fclose(example);
    assert_string_equal(load(fixture, text, NO_FLAGS), "");
    assert_int_equal(config_user(&fixture->config, 1000).queued_jobs, 100000);
    assert_string_equal(load(fixture, "", FLAGS("--config", EXAMPLE_FILE)), "");
    assert_true(config_check_selectors(&fixture->config, &fixture->error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(defaults_follow_the_environment),
        TEST(flags_override_the_file),
        TEST(mistakes_in_the_file_name_their_line),
        TEST(mistakes_in_flags_name_the_flag),
        TEST(sections_select_devices),
        TEST(flags_override_device_sections),
        TEST(users_inherit_what_they_leave_out),
        TEST(the_example_is_valid_with_every_line_in_use),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
