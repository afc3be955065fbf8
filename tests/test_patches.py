"""Shortening a patch: every file is named, what is removed comes first, and every cut is declared."""

from turnkeeper.core.patches import shorten


def numbered(count):
    return "".join(f"line {number}\n" for number in range(count))


def patch_of(project, before, after):
    project.commit(before)
    project.git("rm", "-q", "--", *before)
    project.commit(after)
    return project.git("diff-tree", "-p", "--find-renames", "HEAD^", "HEAD")


def test_deleted_files_lead_and_then_those_that_lose_lines(project):
    patch = patch_of(project, {"m": "assert 1\n", "z": "gone\n"}, {"a": numbered(2400), "m": "pass\n"})
    headings = [file.heading for file in shorten(patch, 100).files]
    assert headings == ["z (deleted, +0 -1)", "m (+1 -1)", "a (new, +2,400 -0)"]


def test_a_removed_line_is_kept_from_the_end_of_a_long_change(project):
    patch = patch_of(project, {"t": "top\nassert 1\n"}, {"t": f"{numbered(2400)}top\npass\n"})
    [file] = shorten(patch, 30).files
    assert [(str(line), line.number) for line in file.lines[-2:]] == [("-assert 1", 2), ("+pass", 2402)]
    assert [line.text for line in file.lines if line.kind == "notice"] == [f"{file.left_out:,} lines not shown"]


def test_a_lone_file_that_is_too_long_has_its_name_and_its_start(project):
    text = shorten(patch_of(project, {"big": ""}, {"big": numbered(1600)}), 1500).as_text("Run this.")
    assert text.startswith("big (+1,600 -0)\nSome of this is left out below. Run this.\n")
    assert "\n+line 0\n" in text and text.endswith("… 101 lines not shown")


def test_files_that_get_no_room_are_still_named(project):
    found = shorten(patch_of(project, {"0": ""}, {str(name): f"{name}\n" for name in range(40)}), 24)
    assert len(found.files) == 40
    assert str(found.files[-1].lines[0]) == "… 2 lines not shown"


def test_a_long_line_says_how_much_of_it_is_missing(project):
    found = shorten(patch_of(project, {"a": ""}, {"a": "x" * 5300 + "\n"}), 100)
    assert found.is_cut and found.files[0].lines[-1].text == "5,000 more characters of that line not shown"


def test_unusual_names_renames_and_patches_inside_files_are_read_right(project):
    inner = "diff --git a/x b/x\n-- a\n++ b\n@@ -1 +1 @@\n"
    patch = patch_of(project, {"old": numbered(9)}, {"new é": numbered(9), 'a b/"c"': inner, "with space": "\0"})
    found = shorten(patch, 100)
    assert not found.is_cut
    assert [file.heading for file in found.files] == [
        'a b/"c" (new, +4 -0)',
        "new é (renamed from old, +0 -0)",
        "with space (new, binary, +0 -0)",
    ]
