//! The settings table, and the page that shows it.

use std::path::Path;
use std::{env, fs};

use muster_rte::settings::{BadSetting, Settings, TABLE, Transport};

fn with(name: &str, value: &str) -> Result<Settings, BadSetting> {
    Settings::read(|asked| (asked == name).then(|| value.into()))
}

#[test]
fn an_unset_or_empty_variable_gives_the_stated_default() {
    for setting in TABLE {
        assert_eq!(setting.value(&with("", "").unwrap()), setting.default);
        assert_eq!(setting.value(&with(setting.name, "").unwrap()), setting.default);
    }
}

#[test]
fn values_are_read_as_people_type_them() {
    assert_eq!(with("MUSTER_TRANSPORT", " TCP\r").unwrap().transport, Transport::Tcp);
    assert_eq!(with("MUSTER_LOG", "Info").unwrap().log, log::LevelFilter::Info);
    assert!(!with("MUSTER_DEADLOCK", "0").unwrap().deadlock);
    assert_eq!(with("MUSTER_SHM_DIR", "/a B ").unwrap().shm_dir.unwrap(), Path::new("/a B "));
}

#[test]
fn a_bad_value_gets_one_line_that_names_it() {
    let error = with("MUSTER_TRANSPORT", "udp\n").unwrap_err();
    assert_eq!(error.to_string(), r#"MUSTER_TRANSPORT is "udp\n", but must be auto, tcp or ofi"#);
}

#[test]
fn the_docs_show_the_table() {
    const RULE: &str = "|-|-|-|-|\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(RULE).unwrap();
    let mut fresh = format!("{before}{RULE}");
    for setting in TABLE {
        let default = if setting.default.is_empty() { "unset" } else { setting.default };
        let name = format!("`{}`", setting.name);
        fresh +=
            &format!("| {} |\n", [&name, setting.values, default, setting.description].join(" | "));
    }
    fresh.extend(rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')));
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, fresh).unwrap();
    }
    assert_eq!(page, fresh, "docs/settings.md is stale: run this test with UPDATE_DOCS=1");
}
