/// Runs the node that a server.properties file describes, until SIGTERM shuts it down cleanly.
pub fn serve(_properties_path: impl AsRef<std::path::Path>) -> anyhow::Result<()> {
    anyhow::bail!("the shell is not written yet")
}
