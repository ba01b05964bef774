PROGRAM = """
    import sys, threading
    from sqlalchemy import create_engine
    from sqlalchemy.orm import Session
    import tenuto, tenuto.sqlalchemy

    engine = create_engine("sqlite:///app.db")
    tenuto.sqlalchemy.metadata.create_all(engine)
    temporal = tenuto.Temporal(database=engine)
    from tenuto._features.outbox import quick_send
    quick_send._EXIT_SECONDS *= 30  # A busy machine may need more than the usual moment.
    sys.setswitchinterval(1)
    with Session(engine) as session, session.begin():
        temporal.outbox(session).start_workflow("Late", id=sys.argv[1], task_queue="nowhere")

    def refuse(thread):  # As Python 3.12 does once the main thread has ended.
        raise RuntimeError("can't create new thread at interpreter shutdown")

    threading.Thread.start = refuse
"""


def test_the_last_request_is_sent_with_no_new_thread(project, id):
    assert project.write({"main.py": PROGRAM}).run("python", "main.py", id) == ""
    assert project.client.get_workflow_handle(id).describe().workflow_type == "Late"
