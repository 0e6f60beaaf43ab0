mod bad_input;
mod clients;
mod compose;
mod forms;
mod reading;
mod several_files;
