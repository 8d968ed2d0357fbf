use super::*;
use crate::launch::message::Level;

fn try_parse(line: &str) -> Result<Options, String> {
    let environment = |name: &OsStr| (name == "HOME").then(|| "/home".into());
    match parse(shlex::split(line).unwrap().into_iter().map(OsString::from), &environment)? {
        Action::Run(options) => Ok(*options),
        _ => panic!("{line} runs no job"),
    }
}

fn same(lines: &[&str]) -> Options {
    for line in &lines[1..] {
        assert_eq!(
            format!("{:?}", try_parse(line).unwrap()),
            format!("{:?}", try_parse(lines[0]).unwrap()),
            "{line}"
        );
    }
    try_parse(lines[0]).unwrap()
}

#[test]
fn the_dialects_agree() {
    assert_eq!(
        same(&["-n 3 a", "-np 3 a", "--np=3 a", "--oversubscribe --n 3 -- a"]).segments[0].count,
        Some(3)
    );
    assert_eq!(
        same(&["-N 2 a", "--npernode 2 a", "-ppn 2 a", "--map-by ppr:2:node a"]).per_node,
        Some(2)
    );
    assert_eq!(
        same(&["-x K=V=W a", "-genv K V=W a", "-genv K=V=W a"]).variables,
        [("K".into(), "V=W".into())]
    );
    same(&["-initial-errhandler mpi_errors_return a", "-x MUSTER_ERRHANDLER=mpi_errors_return a"]);
    assert_eq!(
        same(&["-iface eth1 a", "--mca btl_tcp_if_include eth1 a"]).variables[0].1,
        "eth1".into()
    );
    assert_eq!(
        same(&[
            "--mca plm_rsh_agent 'ssh -p 2 : rsh' a",
            "-launcher ssh -launcher-exec 'ssh -p 2' a"
        ])
        .remote
        .agent
        .len(),
        3
    );
    assert_eq!(
        try_parse("-H a:4,b:2 p").unwrap().hosts,
        try_parse("-hosts a:4,b:2 p").unwrap().hosts
    );
    let binding =
        same(&["--map-by socket:PE=2 --bind-to core a", "-map-by socket -bind-to core:2 a"])
            .binding;
    assert_eq!(
        (binding.across, binding.to, binding.width),
        (Some(Level::Socket), Some(Level::Core), Some(2))
    );
}

#[test]
fn a_program_s_arguments_are_not_options() {
    let options = try_parse("-x HOME -x UNSET -n 1 a -n 5 --help : -env K V -wdir /w b").unwrap();
    assert_eq!(options.segments[0].command, ["a", "-n", "5", "--help"].map(Text::from));
    assert_eq!(options.variables, [("HOME".into(), "/home".into())]);
    assert_eq!((options.segments[0].variables.len(), options.segments[1].variables.len()), (0, 1));
    assert_eq!(options.segments[1].directory.as_deref(), Some(Path::new("/w")));
}

#[test]
fn an_app_file_is_the_command_line_in_lines() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# two programs\r\n-n 2 a 'x y'\r\n\r\n-n 1\tb # last").unwrap();
    let path = file.path().display();
    same(&[
        "-l -n 2 a 'x y' : -n 1 b",
        &format!("--app {path} -l"),
        &format!("-l -configfile={path}"),
    ]);
}

#[test]
fn mistakes_are_named() {
    for (line, word) in [
        ("--frobnicate a", "--frobnicate"),
        ("-n two a", "\"two\""),
        ("-n 0 a", "\"0\""),
        ("-n 99999999 a", "1048576"),
        ("-n", "-n needs a value"),
        ("-n 2", "no program"),
        ("a : -n 2", "no program"),
        ("--bind-to shelf a", "shelf"),
        ("--timeout nan a", "seconds"),
        ("--keep-mpi=no a", "no value"),
        ("--hostfile /nonexistent a", "/nonexistent"),
    ] {
        let complaint = try_parse(line).unwrap_err();
        assert!(complaint.contains(word) && !complaint.contains('\n'), "{line}: {complaint}");
    }
}
