import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogManager;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.regex.Pattern;

/** Reports the errors that make the client retry. The client only logs them, and the checker needs them. */
final class RetryLog extends Handler {
    private static final Pattern OF_CLIENT = Pattern.compile("\\[[^]]*clientId=([^],]+)[^]]*] (.*)", Pattern.DOTALL);
    private static final Pattern RETRY_CAUSE = Pattern.compile("(?i)disconnect|timed out|out of range|truncation");

    static void listen() {
        LogManager.getLogManager().reset();
        Logger.getLogger("").addHandler(new RetryLog());
    }

    @Override
    public void publish(LogRecord record) {
        String message = String.valueOf(record.getMessage());
        boolean isWarning = record.getLevel().intValue() >= Level.WARNING.intValue();
        var parts = OF_CLIENT.matcher(message);
        boolean isOfClient = parts.matches();
        if (isOfClient || isWarning) {
            String cause = record.getThrown() == null ? "" : " " + Reports.describe(record.getThrown());
            System.err.println(record.getInstant() + " " + record.getLevel() + " " + message + cause);
        }
        if (isOfClient && (isWarning || RETRY_CAUSE.matcher(parts.group(2)).find())) {
            for (Client client : Driver.CLIENTS.values()) {
                if (parts.group(1).equals(client.settings.get("client.id"))) {
                    Reports.send("trouble", client.id, parts.group(2));
                }
            }
        }
    }

    @Override
    public void flush() {}

    @Override
    public void close() {}
}
